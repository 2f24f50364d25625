"""Blocks of lines that are parsed whole give the rows that are parsed one by one."""

import numpy as np
import pytest

from longrnn import LongRNNError
from longrnn.recordings.tables import dialect
from longrnn.recordings.tables.row_blocks import RowBlocks, by_column

USUAL = ["1", "-2.5", "a", '"b"']
ODD = ["", " ", " c", '"d,e; f"', '"g""h"', '"i\nj"', '"k\n\nl"', '5"', "\x1e", '"\x1e"', "\0", '"m', "n,o;p q", "\n"]


def outcome(blocks):
    try:
        return [row for block in blocks() for row in block.last_rows(len(block.numbers))]
    except LongRNNError:
        return None


@pytest.mark.parametrize("delimiter", [",", ";", " "])
@pytest.mark.parametrize("width", [1, 3])
def test_any_lines_give_the_same_rows_or_are_refused_alike(delimiter, width):
    rng = np.random.default_rng(width)
    refused = 0
    for _ in range(400):
        cells = [[each[rng.integers(len(each))] for each in row] for row in kinds_of_cells(rng, width)]
        lines = "\n".join(map(delimiter.join, cells)).split("\n")
        size = int(rng.integers(1, 8))
        blocks = (lines[start : start + size] for start in range(0, len(lines), size))
        expected = outcome(lambda: [by_column(list(dialect.rows_of(lines, delimiter, "t")), width, "t")])  # noqa: B023
        assert outcome(lambda: RowBlocks(blocks, delimiter, "t").rest(width)) == expected, lines  # noqa: B023
        refused += expected is None
    assert 0 < refused < 300


def kinds_of_cells(rng, width):
    return [[ODD if rng.random() < 0.2 / width else USUAL for _ in range(width)] for _ in range(10)]


def test_even_lines_are_parsed_whole():
    assert dialect.columns_of(['1, "a,b"', ",c"], ",", 2) == [["1", ""], ["a,b", "c"]]
