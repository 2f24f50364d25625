"""The CRF against brute force, in every form, and against one whole pass in any windows."""

import itertools

import jax
import numpy as np
import pytest

from longrnn import stitch
from longrnn.data.corpus import Corpus
from longrnn.hardware import platforms
from longrnn.kernels import native_paths
from longrnn.kernels.path_sums import Pairwise, Stepwise
from longrnn.labels.automaton import FIRST, KIND_SHIFT, LAST, LIVE, RESET, Automaton
from longrnn.labels.gene_models import GeneScheme
from longrnn.nn.crf import Crf
from longrnn.nn.heads import Labelled
from longrnn.raw.corpus import new_offsets
from longrnn.runtime import marginals
from longrnn.system.column import Column
from tests.networks import Small, remembering
from tests.nn.test_context import cut
from tests.stacks import relative_error
from tests.training.tasks import make_task

AUTOMATON = Automaton(
    leaves=np.array([0, 0, 1, 1, 2, 2, 1]),
    enters=np.array([0, 1, 1, 2, 0, 1, 0]),
    classes=np.array([0, 1, 2, 3, 3, 2, 0]),
    permitted=np.array([[1, 0, 1, 1, 1, 0, 1], [1, 1, 0, 1, 1, 1, 0], [1] * 7], bool),
    first=np.array([0, -1, -1e30]),
    last=np.array([0, -1e30, -2]),
)


@pytest.fixture(params=["stepwise", "pairwise", "native"])
def form(request):
    """The sums, their float type, and the error that they may have."""
    if request.param == "native":
        request.getfixturevalue("native_kernels")
        return native_paths.load(), np.float32, 1e-5
    return {"stepwise": Stepwise, "pairwise": Pairwise}[request.param](), np.float64, 1e-10


def brute_force(scores, kinds, gold, opens, closes):
    """The log sum over one piece's paths that agree with `gold`, and each class's marginals."""
    a, total, counts = AUTOMATON, 0, np.zeros(scores.shape)
    positions = np.arange(len(scores))
    for arcs in map(list, itertools.product(range(7), repeat=len(scores))):
        classes = a.classes[arcs]
        joined = (a.enters[arcs[:-1]] == a.leaves[arcs[1:]]).all()
        if joined and a.permitted[kinds, arcs].all() and ((gold < 0) | (gold == classes)).all():
            edges = opens * a.first[a.leaves[arcs[0]]] + closes * a.last[a.enters[arcs[-1]]]
            weight = np.exp(scores[positions, classes].sum() + edges)
            total += weight
            counts[positions, classes] += weight
    return np.log(total), counts / total


def test_the_loss_and_its_gradient_equal_brute_force(form):
    """A lane holds the end of a document, a whole one, padding, and a piece from the middle of another."""
    sums, dtype, tolerance = form
    rng = np.random.default_rng(0)
    scores, kinds = rng.normal(size=(12, 4)), rng.integers(2, size=12)
    gold = np.array([2, -1, 0, -2, -1, 3, -1, -1, -1, -1, 3, -1])
    kinds[[0, 2]] = 0
    marks = kinds << KIND_SHIFT | LIVE
    marks[[2, 3, 6, 7, 8]] = marks[2] | LAST, marks[3] | FIRST, marks[6] | LAST, 0, marks[8] | RESET
    expected, gradient = 0, np.zeros_like(scores)
    for piece, *edges in ((slice(0, 3), 0, 1), (slice(3, 7), 1, 1), (slice(8, 12), 0, 0)):
        for sign, wanted in ((1, np.full(12, -1)), (-1, gold)):
            total, shares = brute_force(scores[piece], kinds[piece], wanted[piece], *edges)
            expected += sign * total
            gradient[piece] += sign * shares
    head = Crf(automata=(AUTOMATON,), sums=sums)
    labelled = Labelled(np.int32(np.stack([gold, -1 - marks], 1))[:, None], None, np.zeros((12, 1), bool))

    def loss(scores):
        return head.loss(scores[:, None], labelled, jax.tree.map(dtype, head.fresh_carries(1)))[0]

    with jax.enable_x64(dtype == np.float64):
        found = jax.jit(jax.value_and_grad(loss))(dtype(scores))
        assert relative_error(found, (expected, gradient)) < tolerance


def corpus_of(lengths, kinds):
    offsets, spacing = new_offsets(), Column(np.uint8)
    offsets.append(np.cumsum(lengths))
    spacing.append(kinds)
    return Corpus(spacing, offsets, (), [], 0, spacing=spacing)


def marginals_of(head, scores, corpus):
    column = Column(np.float32, scores.shape[1:])
    column.append(scores)
    return np.exp(marginals.Marginals(head, scores.shape[1], platforms.current())(column, corpus, 0).read())


def test_marginals_in_chunks_equal_brute_force(form, monkeypatch):
    monkeypatch.setattr(marginals, "_SHORT", 3)
    rng, lengths = np.random.default_rng(0), [4, 0, 1, 5]
    scores, kinds = rng.normal(size=(10, 4)), rng.integers(2, size=10)
    pieces = [slice(0, 4), slice(4, 5), slice(5, 10)]
    expected = [brute_force(scores[at], kinds[at], np.full(10, -1)[at], 1, 1)[1] for at in pieces]
    found = marginals_of(Crf(automata=(AUTOMATON,), sums=form[0]), scores, corpus_of(lengths, kinds))
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-5)


def test_marginals_are_the_same_for_any_window_in_float64():
    rng, head = np.random.default_rng(0), Crf(automata=(AUTOMATON,))
    scores, marks = 3 * rng.normal(size=(600, 4)), np.int32(rng.integers(2, size=600) << KIND_SHIFT | LIVE)
    marks[[0, -1]] |= np.int32([FIRST, LAST])
    with jax.enable_x64():
        zeros, advance, pull = [np.zeros((1, 3))], jax.jit(head.advance), jax.jit(head.marginals)
        whole, _ = pull(scores, marks, zeros, zeros)
        windows, entering = list(zip(np.split(scores, 24), np.split(marks, 24), strict=True)), [zeros]
        for window in windows[:-1]:
            entering.append(advance(*window, entering[-1])[1])
        parts, cotangents = [], zeros
        for window in reversed(windows):
            rows, cotangents = pull(*window, entering.pop(), cotangents)
            parts.insert(0, rows)
        assert np.abs(np.exp(np.concatenate(parts)) - np.exp(whole)).max() < 1e-10


def test_the_native_sums_keep_a_state_that_is_far_behind(native_kernels):
    """Only the path that was 100,000 nats behind may end the document."""
    scores = np.tile(np.float32([0, 0, -100]), (1000, 1))
    arcs = np.array([[0, 1, 1], [0, 2, 1], [1, 1, 2], [2, 2, 0]]).T
    automaton = Automaton(*arcs, np.ones((1, 4), bool), np.array([0, -1e30, -1e30]), np.array([-1e30, 0, -1e30]))
    head = Crf(automata=(automaton,), sums=native_paths.load())
    found = marginals_of(head, scores, corpus_of([1000], np.zeros(1000)))
    np.testing.assert_allclose(found[1:], np.tile([0, 0, 1], (999, 1)), atol=1e-5)


@pytest.mark.parametrize("spliced", [True, False])
def test_the_forms_agree_on_the_automata_of_genes(spliced, native_kernels):
    automaton, rng = GeneScheme(spliced, 1, ("ATG",), 3).automata[0], np.random.default_rng(0)
    scores = np.float32(rng.normal(size=(37, 2, automaton.classes.max() + 1)))
    marks = np.int32(rng.integers(automaton.free_kind, size=(37, 2)) << KIND_SHIFT | LIVE)

    def gradient(sums):
        def total(scores, entering):
            return sums(automaton, scores, jax.numpy.asarray(marks), jax.numpy.full_like(marks, -1), entering)[0].sum()

        return jax.jit(jax.value_and_grad(total, (0, 1)))(scores, np.zeros((2, automaton.states), np.float32))

    expected = gradient(Stepwise())
    assert max(relative_error(gradient(sums), expected) for sums in (Pairwise(), native_paths.load())) < 1e-4


@pytest.mark.parametrize(
    "settings",
    [
        {"crf": True},
        pytest.param({"crf": True, "stride": 3, "bidirectional": False}, marks=pytest.mark.slow),
        pytest.param({"stride": 4, "network": Small}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_whole_documents_gradient_is_the_same_for_any_window_in_float64(settings):
    task = make_task(bptt="full", batch_size=6, **settings)
    network, window = task.network, task.lanes.batch(0).read()
    with jax.enable_x64():
        params, seam = remembering(network, np.float64), network.with_head(network.blank_seam(6), 6)
        seam = jax.tree.map(np.float64, seam)
        (loss, _), gradient = jax.jit(jax.value_and_grad(network.loss, has_aux=True))(params, seam, window)
        size = next(size for size in range(2, 99) if len(window.inputs) % size == 0 or size == 5)
        stitched = stitch.value_and_grad(network.loss)
        found = stitched.add(stitch.gradients.zero_totals(params), params, seam, cut(window, size))[0]
        assert len(window.inputs) > size and relative_error(found, (loss, gradient)) < 1e-10
