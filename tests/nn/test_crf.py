"""The CRF against brute force, in every form, and against one whole pass in any windows."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from longrnn import stitch
from longrnn.data.labels.automaton import FIRST, KIND_SHIFT, LAST, LIVE, RESET, joined
from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.tracks import Tracks
from longrnn.kernels import native_paths
from longrnn.kernels.path_sums import Pairwise, Stepwise
from longrnn.nn.crf import Crf
from longrnn.nn.heads import Labelled
from tests.accelerators import emulated_paths
from tests.genomes.support import scheme_of
from tests.networks import Small, remembering
from tests.nn.test_context import cut
from tests.searches import SMALL_AUTOMATON as AUTOMATON
from tests.stacks import relative_error
from tests.training.tasks import host_batch, make_task


@pytest.fixture(params=["stepwise", "pairwise", "native", "cuda"])
def form(request):
    """The sums, their float type, and the error that they may have."""
    if request.param in ("native", "cuda"):
        request.getfixturevalue("native_kernels")
        return native_paths.load() if request.param == "native" else emulated_paths(), np.float32, 1e-5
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
            weight = np.exp(scores[positions, classes].sum() + a.biases[arcs].sum() + edges)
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


AUTOMATA = {
    "spliced genes": scheme_of(True, 3).automata[0],
    "a frame": scheme_of(False, 3).automata[0],
    "a team of several warps": Tracks.of(Bioes(tuple(map(str, range(70))))).automata[0],
    "a large block": Tracks.of(Bioes(tuple(map(str, range(200))))).automata[0],
}


@pytest.mark.parametrize("name", AUTOMATA)
def test_the_forms_agree_on_real_automata_with_cotangents_of_what_leaves(name, native_kernels):
    automaton, rng = AUTOMATA[name], np.random.default_rng(0)
    scores = np.float32(rng.normal(size=(37, 1, automaton.classes.max() + 1)))
    marks = np.int32(rng.integers(automaton.free_kind, size=(37, 2)) << KIND_SHIFT | LIVE)
    marks[[11, 20, 21], [0, 1, 1]] = automaton.free_kind << KIND_SHIFT | LIVE | np.int32([RESET, LAST, FIRST])
    marks[30:33, 0] = 0
    gold = np.full_like(marks, -1)
    gold[[3, 25]] = 0
    marks[[3, 25]] = automaton.free_kind << KIND_SHIFT | LIVE
    entering, d_leaving = np.float32(rng.normal(size=(2, 2, automaton.states)))

    def gradient(sums):
        def total(scores, entering):
            totals, leaving = sums(automaton, scores, jnp.asarray(marks), jnp.asarray(gold), entering)
            return totals @ np.float32([1, -2]) + (d_leaving * jnp.exp(leaving)).sum()

        return jax.jit(jax.value_and_grad(total, (0, 1)))(scores, entering)

    expected = gradient(Stepwise())
    forms = [native_paths.load(), emulated_paths()] + [Pairwise()] * (name == "a frame")
    assert max(relative_error(gradient(sums), expected) for sums in forms) < 1e-4


@pytest.mark.parametrize("load", [native_paths.load, emulated_paths])
def test_three_frames_in_one_call_give_what_each_gives_alone(native_kernels, load):
    automata, rng = scheme_of(False, 3).automata, np.random.default_rng(0)
    assert joined(automata) and not joined((automata[0], AUTOMATON))
    scores = np.float32(rng.normal(size=(30, 2, 8)))
    targets = np.full((30, 2, 4), -1, np.int32)
    outside_gaps = np.flatnonzero(automata[0].permitted.sum(1) > 2)
    targets[..., 3] = -1 - (rng.choice(outside_gaps, size=(30, 2)) << KIND_SHIFT | LIVE)
    targets[[4, 11, 20], :, :] = [[[0, 2, 1, -1 - (automata[0].free_kind << KIND_SHIFT | LIVE)]]]
    entering = tuple(np.float32(rng.normal(size=(3, 2, 2, automata[0].states))))

    def results(tracks):
        head = Crf(automata=tuple(automata[track] for track in tracks), sums=load())
        labelled = Labelled(targets[..., [*tracks, 3]], None, np.zeros((30, 2), bool))
        carries = (tuple(entering[track] for track in tracks),)
        return jax.jit(jax.value_and_grad(lambda x: head.loss(x, labelled, carries), has_aux=True))(scores)

    (loss, (leaving,)), gradient = results([0, 1, 2])
    alone = [results([track]) for track in range(3)]
    expected = sum(each[0][0] for each in alone), sum(each[1] for each in alone)
    assert loss > 0.1 and relative_error((loss, gradient), expected) < 1e-5
    np.testing.assert_allclose(leaving, [each[0][1][0][0] for each in alone], rtol=1e-5, atol=1e-6)


def test_a_score_that_is_not_finite_shows_in_the_loss(form):
    sums, dtype, _ = form
    scores = np.zeros((9, 1, 4), dtype)
    scores[4, 0, 0] = np.nan
    head = Crf(automata=(AUTOMATON,), sums=sums)
    targets = np.tile(np.int32([-1, -1 - (2 << KIND_SHIFT | LIVE)]), (9, 1, 1))
    with jax.enable_x64(dtype == np.float64):
        carries = jax.tree.map(dtype, head.fresh_carries(1))
        loss, _ = jax.jit(head.loss)(scores, Labelled(targets, None, np.zeros((9, 1), bool)), carries)
    assert not np.isfinite(loss)


@pytest.mark.parametrize(
    "settings",
    [
        {"crf": True},
        pytest.param(
            {"crf": True, "stride": 3, "network": functools.partial(Small, both_ways=False)}, marks=pytest.mark.slow
        ),
    ],
    ids=["built in", "a user's with a stride"],
)
def test_a_whole_documents_gradient_is_the_same_for_any_window_in_float64(settings):
    task = make_task(bptt="full", batch_size=6, **settings)
    network = task.network
    window = jax.tree.map(lambda array: array[:20], host_batch(task, 0).read())
    with jax.enable_x64():
        params, seam = remembering(network, np.float64), network.with_head(network.blank_seam(6), 6)
        seam = jax.tree.map(np.float64, seam)
        (loss, _), gradient = jax.jit(jax.value_and_grad(network.loss, has_aux=True))(params, seam, window)
        (found, _), stitched = stitch.value_and_grad(network.loss, check=False)(params, seam, cut(window, 5))
        assert len(window.inputs) == 20 and relative_error((found, stitched), (loss, gradient)) < 1e-10
