"""The parts of a graph, against the encoders themselves and against plain sums over all paths."""

import dataclasses
import itertools

import numpy as np
import pytest

from longrnn import Document
from longrnn.config import Reading
from longrnn.data.encoders.alphabet import fit_alphabet
from longrnn.data.labels import spacing
from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.rows import Rows, Runs
from longrnn.data.labels.tracks import Tracks
from longrnn.data.read import read_inputs
from longrnn.export import paths
from longrnn.export.encoding import encoded
from longrnn.export.spacing import kinds
from longrnn.genomes.features import Genes
from longrnn.recordings.encoder import Scaler
from longrnn.text.tokens import Tokens
from tests.export.graphs import as_inputs, computed


def raw_of(content):
    return read_inputs(Document(content), Reading())


def random_text(symbols, length, seed):
    return "".join(np.random.default_rng(seed).choice(np.array(list(symbols), object), length))


def assert_same_inputs(encoder, content):
    found = computed(lambda graph, given: encoded(graph, encoder, given), as_inputs(content))
    np.testing.assert_array_equal(found, np.concatenate(list(encoder.encode(raw_of(content)))).astype(found.dtype))
    return found


@pytest.mark.parametrize(("order", "fold"), [(1, "none"), (2, "blanks"), (3, "case"), (8, "none")])
def test_characters_and_ngrams_get_their_ids(order, fold):
    known = random_text("aAz`{ \n\0\ud800中\U0001f600", 300, 0)
    alphabet, _ = fit_alphabet(raw_of(known * 2), order, fold)
    text = known + random_text("abAZz`{ \n\t\u3000\0中\U0010ffff", 300, 1)
    ids = assert_same_inputs(alphabet, text)
    unknown = ids == alphabet.unknown_ids
    assert unknown.any(0).all() and not unknown.all(0).any()
    assert_same_inputs(alphabet, text[:1])


def test_an_alphabet_may_know_no_ngram_and_takes_what_is_no_code_point_as_unknown():
    alphabet, _ = fit_alphabet(raw_of("\0ab"), 2)
    assert not len(alphabet.ngrams)
    assert_same_inputs(alphabet, "ab\0c")
    codes = np.array([-1, -(2**40), 2**32 + ord("a"), 2**31, ord("a")])
    ids = computed(lambda graph, given: encoded(graph, alphabet, given), codes)
    assert ids[:, 0].tolist() == [0, 0, 0, 0, 2]


@pytest.mark.parametrize("start", ["", "\n", " \n", "\n\n"])
def test_blanks_and_paragraphs_are_found_as_in_tagging(start):
    far_apart = "".join(f"x\n{' ' * (spacing.LOOK_BACK + extra)}\n" for extra in (-1, 0))
    text = start + random_text("ab  \n\n\r\t\u2028", 400, 0) + far_apart + "x"
    found = computed(lambda graph, codes: kinds(graph, codes, spacing.all_blanks()), as_inputs(text))
    np.testing.assert_array_equal(found, spacing.kinds(raw_of(text), 0, len(text), spacing.all_blanks()))
    assert set(found) == set(range(spacing.KINDS))


@pytest.mark.parametrize("limits", [None, np.array([[-3, 1e9 - 500, -1e100, -1], [4, 1e9 + 500, 1e100, 1]])])
def test_features_are_clipped_scaled_filled_and_flagged(limits):
    mean = np.array([0.5, 1e9 + 20.25, 0, 0])
    scaler = Scaler(list("abcd"), mean, np.array([2, 100, 1e-3, np.inf]), limits, (0, 2))
    rng = np.random.default_rng(0)
    rows = rng.normal(mean, [3, 400, 20, 1], (60, 4)).astype(np.float32)
    rows[rng.random(rows.shape) < 0.3] = np.nan
    rows[:2, 1] = np.nan
    assert_same_inputs(scaler, rows)
    assert_same_inputs(scaler, rows[:1])
    assert_same_inputs(dataclasses.replace(scaler, flagged=()), np.full((3, 4), np.nan, np.float32))


def all_paths(automaton, scores, position_kinds):
    """The classes of every legal path, and its score in float64."""
    arcs = np.array(list(itertools.product(range(len(automaton.leaves)), repeat=len(scores))))
    legal = (automaton.enters[arcs[:, :-1]] == automaton.leaves[arcs[:, 1:]]).all(1)
    legal &= (automaton.leaves[arcs[:, 0]] == 0) & (automaton.enters[arcs[:, -1]] == 0)
    legal &= automaton.permitted[position_kinds, arcs].all(1)
    classes = automaton.classes[arcs[legal]]
    return classes, scores.astype(np.float64)[np.arange(len(scores)), classes].sum(1)


@pytest.mark.parametrize("size", [2, 2000], ids=["doubtful", "beyond any float's exponential"])
@pytest.mark.parametrize(
    ("scheme", "text"),
    [
        (Tracks.of(Runs(("a", "b"))), None),
        (Tracks.of(Bioes(("c",)), Genes(("CDS-",)), Rows(("a", "b"))), None),
        (Tracks.of(Tokens()), "a bc"),
        (Tracks.of(Tokens(inner_blanks=False)), "a\n\nb"),
    ],
)
def test_the_best_path_and_the_marginals_are_those_of_all_legal_paths(scheme, text, size):
    scores = np.random.default_rng(0).normal(0, size, (4, len(scheme.classes))).astype(np.float32)
    given = [spacing.kinds(raw_of(text), 0, 4, " \n").astype(np.int64)] if text else []

    def result_of(part):
        return computed(lambda graph, rows, kinds=None: part(graph, scheme.automata, rows, kinds), scores, *given)

    marginals = np.zeros(scores.shape)
    best = []
    for automaton in scheme.automata:
        classes, totals = all_paths(automaton, scores, given[0] if text else automaton.free_kind)
        odds = np.exp(totals - totals.max())
        np.add.at(marginals, (np.arange(4), classes), odds[:, None] / odds.sum())
        best.append(classes[totals.argmax()])
    np.testing.assert_array_equal(result_of(paths.best_classes), np.transpose(best))
    np.testing.assert_allclose(result_of(paths.marginals), marginals, atol=1e-6)


def test_a_long_path_keeps_the_precision_of_a_short_one():
    """Without rescaling, the sum of the earlier scores would round away the differences between the last."""
    automata = Tracks.of(Bioes(("a",))).automata
    tail = np.random.default_rng(0).normal(0, 0.1, (20, 5)).astype(np.float32)
    scores = np.r_[np.tile(np.float32([1e4, 0, 0, 0, 0]), (2000, 1)), tail]
    for part in (paths.best_classes, paths.marginals):
        whole, alone = (computed(lambda g, rows, f=part: f(g, automata, rows, None), each) for each in (scores, tail))
        np.testing.assert_allclose(whole[-20:], alone, atol=1e-6)
