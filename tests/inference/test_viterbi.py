import itertools

import numpy as np
import pytest

from longrnn.data.column import Column
from longrnn.data.scheme import Bioes
from longrnn.inference.viterbi import Viterbi

SCHEME = Bioes(("A", "B"))


def legal(names):
    """BIOES's rules, written from the names alone."""
    pairs = itertools.pairwise(["O", *names, "O"])
    return all((b[0] in "IE" and a[1:] == b[1:]) if a[0] in "BI" else b[0] in "OBS" for a, b in pairs)


def decode(viterbi, rows, starts):
    column = Column(np.float32, (9,))
    column.append(rows)
    return np.concatenate(
        [classes for classes, _ in viterbi.decode(column, np.array(starts), lambda _, rows: rows)]
    ).tolist()


@pytest.mark.parametrize("chunk", [1, 3, 64])
def test_the_path_is_the_best_legal_one_in_each_document(chunk):
    viterbi, rng, lengths = Viterbi(SCHEME), np.random.default_rng(0), [4, 1, 3, 4]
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
    viterbi, names = Viterbi(SCHEME), ["O", "B-A", *["I-A"] * 998, "E-A", "O"]
    viterbi.chunk = 64
    classes = [SCHEME.classes.index(name) for name in names]
    probabilities = np.eye(9)[classes] + 0.002
    probabilities[512, [0, 2]] = 0.9, 0.1
    assert decode(viterbi, np.log(probabilities), [0]) == classes


def test_even_nan_and_impossible_rows_give_a_legal_path():
    rows = np.random.default_rng(0).choice([np.nan, -np.inf, -1.0], size=(50, 9))
    assert legal([SCHEME.classes[c] for c in decode(Viterbi(SCHEME), rows, [0])])
