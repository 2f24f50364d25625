import functools
import itertools

import numpy as np
import pytest

from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.rows import Rows, Runs
from longrnn.data.labels.tags import Tags
from longrnn.data.labels.tracks import Tracks
from longrnn.data.labels.word_tags import WordTags
from longrnn.genomes.features import Genes
from longrnn.kernels.trellis import CERTAIN, LOWEST
from longrnn.tasks.tag.span_finder import NO_CLASS, Path, SpanFinder
from longrnn.tasks.tag.span_search import SpanSearch
from longrnn.text.tokens import Tokens
from tests.searches import FORMS, marks_for, searched, trellis_named

SCHEME = Tracks.of(Bioes(("A", "B")))


@pytest.fixture(params=FORMS)
def decode(request):
    trellis = trellis_named(request)

    def classes(rows, starts=(0,), chunk=64, scheme=SCHEME):
        search = SpanSearch.of(scheme, crf=False, constrained=False)
        return searched(search, rows, marks_for(0, starts, len(rows)), chunk, trellis).classes[0].tolist()

    classes.in_doubles = request.param == "cuda"
    return classes


def legal(names):
    """BIOES's rules, written from the names alone."""
    pairs = itertools.pairwise(["O", *names, "O"])
    return all((b[0] in "IE" and a[1:] == b[1:]) if a[0] in "BI" else b[0] in "OBS" for a, b in pairs)


@functools.cache
def legal_paths(length):
    return [path for path in itertools.product(range(9), repeat=length) if legal([SCHEME.classes[c] for c in path])]


def test_the_path_is_the_best_legal_one_in_each_document(decode):
    rng = np.random.default_rng(0)
    lengths = [4, 1, 3, 4]
    for _ in range(10):
        documents = [rng.normal(size=(n, 9)) for n in lengths]
        best = [
            max(legal_paths(len(rows)), key=lambda path, rows=rows: rows[range(len(path)), path].sum())
            for rows in documents
        ]
        assert decode(np.concatenate(documents), [0, 4, 5, 8], 1) == list(itertools.chain(*best))


def test_a_long_span_does_not_shatter_at_a_weak_position(decode):
    names = ["O", "B-A", *["I-A"] * 998, "E-A", "O"]
    classes = [SCHEME.classes.index(name) for name in names]
    probabilities = np.eye(9)[classes] + 0.002
    probabilities[512, [0, 2]] = 0.9, 0.1
    assert decode(np.log(probabilities)) == classes


def test_even_nan_and_impossible_rows_give_a_legal_path(decode):
    rows = np.random.default_rng(0).choice([np.nan, -np.inf, -1.0], size=(50, 9))
    assert legal([SCHEME.classes[c] for c in decode(rows)])


SCHEMES = [SCHEME, Tracks.of(Genes(("CDS+", "CDS-", "tRNA+"))), Tracks.of(Tokens()), Tracks.of(Rows(("a", "b", "c")))]


@pytest.mark.parametrize(
    "scheme",
    [
        *SCHEMES,
        Tracks.of(Runs(("a", "b"))),
        Tracks.of(WordTags(("N", "V"))),
        Tracks.of(Tags.of(["O", "B-A", "I-A", "E-A", "S-A", "I-B"])),
    ],
    ids=lambda scheme: scheme.scheme.name,
)
def test_runs_give_the_spans_of_single_positions_even_where_spans_touch(scheme):
    rows = np.float32(np.random.default_rng(0).normal(size=(600, len(scheme.classes)))).clip(max=0)
    (classes,), (runs,), _, _ = searched(SpanSearch.of(scheme, crf=False, constrained=False), rows, size=1024)
    weights = np.rint(CERTAIN * np.exp(rows[np.arange(600), classes])).astype(int)
    paths = Path.of_runs(runs.T, 0, 600, 0), Path.of_positions(0, classes, weights)
    found, expected = (SpanFinder(scheme[0]).read(path, NO_CLASS) for path in paths)
    fields = ["start", "end", "label", "phase"]
    assert found[fields].tolist() == expected[fields].tolist() and len(found) > 30
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-6)


def whole_table(scheme, rows, starts, dtype):
    """Viterbi as in a textbook: every pointer is kept, and the first of equally good classes wins."""
    states = scheme[0].automaton.enters.max() + 1
    pointers = []
    best = outside = dtype([0] + [-1e30] * (states - 1))
    for position, row in enumerate(dtype(np.fmax(np.float32(rows), LOWEST))):
        scores = (outside if position in starts else best - best.max())[scheme[0].automaton.leaves] + row
        pointers.append(
            [np.where(scheme[0].automaton.enters == state, scores, -np.inf).argmax() for state in range(states)]
        )
        best = scores[pointers[-1]]
    state = 0
    path = []
    for choices in reversed(pointers):
        path.append(choices[state])
        state = scheme[0].automaton.leaves[choices[state]]
    return path[::-1]


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: scheme.scheme.name)
def test_chunks_give_the_path_of_one_whole_table_and_break_ties_alike(decode, scheme):
    rng = np.random.default_rng(0)
    starts = [0, 16, 16, 17, 200]
    shape = (301, len(scheme.classes))
    for values in (None, [-1, -2], [0], [-np.inf, -1, -1, -30]):
        rows = rng.normal(size=shape) if values is None else rng.choice(values, size=shape)
        rows[:, 0] = rows[:, 0].clip(-50)
        expected = whole_table(scheme, rows, starts, np.float64 if decode.in_doubles else np.float32)
        assert decode(rows, starts, 64, scheme) == expected


@pytest.mark.parametrize("label", "AB")
def test_the_last_position_of_a_span_decides_its_label_many_chunks_earlier(decode, label):
    span = [f"B-{label}", *[f"I-{label}"] * 500, f"E-{label}"]
    names = ["O"] * 90 + span + ["O"] * 90 + span
    rows = np.full((len(names), 9), -np.inf)
    for position, name in enumerate(names):
        alike = [name[0] == other[0] if name[0] in "BI" else name == other for other in SCHEME.classes]
        rows[position, alike] = -position / 1000
    assert [SCHEME.classes[c] for c in decode(rows)] == names
