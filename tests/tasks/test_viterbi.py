import itertools

import jax
import numpy as np
import pytest

from longrnn.kernels import host_loops
from longrnn.labels.bioes import Bioes
from longrnn.labels.genes import Genes
from longrnn.labels.rows import Rows
from longrnn.labels.tokens import Tokens
from longrnn.system.column import Column
from longrnn.tasks.tag.viterbi import Viterbi

SCHEME = Bioes(("A", "B"))


@pytest.fixture(autouse=True, params=["compiled", "plain"])
def form(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.setattr(host_loops, "load", lambda: None)
    else:
        request.getfixturevalue("native_kernels")
        assert host_loops.load() is not None


def legal(names):
    """BIOES's rules, written from the names alone."""
    pairs = itertools.pairwise(["O", *names, "O"])
    return all((b[0] in "IE" and a[1:] == b[1:]) if a[0] in "BI" else b[0] in "OBS" for a, b in pairs)


def decode(viterbi, rows, starts):
    column = Column(np.float32, rows.shape[1:])
    column.append(rows)
    classes, rows_again = zip(*viterbi.decode(column, np.array(starts), lambda _, rows: rows), strict=True)
    np.testing.assert_array_equal(np.concatenate(rows_again), column.read())
    return np.concatenate(classes).tolist()


@pytest.mark.parametrize("chunk", [1, 3, 64])
def test_the_path_is_the_best_legal_one_in_each_document(chunk):
    viterbi = Viterbi(*SCHEME.automata)
    rng = np.random.default_rng(0)
    lengths = [4, 1, 3, 4]
    viterbi.chunk = chunk
    paths = {
        n: [p for p in itertools.product(range(9), repeat=n) if legal([SCHEME.classes[c] for c in p])] for n in lengths
    }
    for _ in range(20):
        documents = [rng.normal(size=(n, 9)) for n in lengths]
        best = [
            max(paths[len(rows)], key=lambda path, rows=rows: rows[range(len(path)), path].sum()) for rows in documents
        ]
        assert decode(viterbi, np.concatenate(documents), [0, 4, 5, 8]) == list(itertools.chain(*best))


def test_a_long_span_does_not_shatter_at_a_weak_position():
    viterbi = Viterbi(*SCHEME.automata)
    names = ["O", "B-A", *["I-A"] * 998, "E-A", "O"]
    viterbi.chunk = 64
    classes = [SCHEME.classes.index(name) for name in names]
    probabilities = np.eye(9)[classes] + 0.002
    probabilities[512, [0, 2]] = 0.9, 0.1
    assert decode(viterbi, np.log(probabilities), [0]) == classes


def test_even_nan_and_impossible_rows_give_a_legal_path():
    rows = np.random.default_rng(0).choice([np.nan, -np.inf, -1.0], size=(50, 9))
    assert legal([SCHEME.classes[c] for c in decode(Viterbi(*SCHEME.automata), rows, [0])])


SCHEMES = [SCHEME, Genes(("CDS+", "CDS-", "tRNA+")), Tokens(), Rows(("a", "b", "c"))]


def whole_table(scheme, rows, starts):
    """Viterbi as in a textbook: every pointer is kept, and the first of equally good classes wins."""
    states = scheme.enters.max() + 1
    pointers = []
    best = outside = np.float32([0] + [-1e30] * (states - 1))
    for position, row in enumerate(np.fmax(np.float32(rows), np.float32(-1e20))):
        scores = (outside if position in starts else best - best.max())[scheme.leaves] + row
        pointers.append([np.where(scheme.enters == state, scores, -np.inf).argmax() for state in range(states)])
        best = scores[pointers[-1]]
    state = 0
    path = []
    for choices in reversed(pointers):
        path.append(choices[state])
        state = scheme.leaves[choices[state]]
    return path[::-1]


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: scheme.name)
@pytest.mark.parametrize("values", [None, [-1, -2], [0], [np.nan, -np.inf, -1, -30]], ids=str)
def test_chunks_give_the_path_of_one_whole_table_and_break_ties_alike(scheme, values):
    rng = np.random.default_rng(0)
    starts = [0, 16, 16, 17, 400]
    shape = (701, len(scheme.classes))
    rows = rng.normal(size=shape) if values is None else rng.choice(values, size=shape)
    expected = whole_table(scheme, rows, starts)
    for chunk in (1, 7, 100, 1000):
        viterbi = Viterbi(*scheme.automata)
        viterbi.chunk = chunk
        assert decode(viterbi, rows, starts) == expected


@pytest.mark.parametrize("label", "AB")
def test_the_last_position_of_a_span_decides_its_label_many_chunks_earlier(label):
    viterbi = Viterbi(*SCHEME.automata)
    viterbi.chunk = 40
    span = [f"B-{label}", *[f"I-{label}"] * 500, f"E-{label}"]
    names = ["O"] * 90 + span + ["O"] * 90 + span
    rows = np.full((len(names), 9), -np.inf)
    for position, name in enumerate(names):
        alike = [name[0] == other[0] if name[0] in "BI" else name == other for other in SCHEME.classes]
        rows[position, alike] = -position / 1000
    assert [SCHEME.classes[c] for c in decode(viterbi, rows, [0])] == names


def test_decoding_puts_nothing_on_a_device():
    rows = np.random.default_rng(0).normal(size=(50, 9))
    with jax.transfer_guard("disallow_explicit"):
        assert decode(Viterbi(*SCHEME.automata), rows, [0]) == whole_table(SCHEME, rows, [0])
