"""A column gives the same rows in memory and on disk, and all columns together keep little in memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from longrnn.system import spool
from longrnn.system.column import Column


@pytest.fixture
def files(monkeypatch):
    """The scratch files that are made, when a column may keep 256 bytes and all may keep 1,024."""
    made, scratch_file = [], spool.scratch_file
    monkeypatch.setattr(spool, "scratch_file", lambda: made.append(scratch_file()) or made[-1])
    for name, value in {"_UNCOUNTED": 16, "MOST_IN_ONE": 256, "MOST_IN_ALL": 1024, "_claims": {}}.items():
        monkeypatch.setattr(spool, name, value)
    return made


@pytest.mark.parametrize("seed", range(8))
def test_any_changes_give_the_rows_of_an_array_before_and_after_the_move_to_disk(files, seed):
    rng = np.random.default_rng(seed)
    column, expected = Column(np.int16, (2,)), np.zeros((0, 2), np.int16)
    largest = 0
    while len(expected) < 150:
        rows = rng.integers(1, 99, (rng.integers(1, 12), 2))
        at = int(rng.integers(len(expected) + 6))
        match rng.integers(8):
            case 0:
                column.truncate(max(at, len(expected) - 9))
                expected = expected[: max(at, len(expected) - 9)]
            case 1 | 2 | 3:
                column.write(at, rows)
                expected = np.pad(expected, [(0, max(0, at + len(rows) - len(expected))), (0, 0)])
                expected[at : at + len(rows)] = rows
            case _:
                column.append(rows)
                expected = np.concatenate([expected, rows])
        largest = max(largest, len(expected))
        assert len(files) == (4 * largest > 256)
        np.testing.assert_equal(column.read(), expected)
        np.testing.assert_equal(column.between(min(at, len(column)), len(column)).read(1, 4), expected[at:][1:4])
    np.testing.assert_equal(column.since(7).read(), expected[7:])
    np.testing.assert_equal(column.reshaped(()).read(), expected.ravel())


def test_many_columns_share_one_allowance_which_they_give_back(files):
    def filled(count, size):
        columns = [Column(np.uint8) for _ in range(count)]
        for column in columns:
            column.append(np.ones(size))
        return columns

    columns = filled(10, 200)
    assert len(files) == 6
    assert len(filled(50, 16)) == 50 and len(files) == 6
    columns.clear()
    assert all(file.closed for file in files)
    assert len(filled(4, 200)) == 4 and len(files) == 6


def test_threads_may_write_and_read_while_a_column_moves_to_disk(files):
    def own_rows(column, thread):
        for row in range(thread, 200, 4):
            column.write(row, [row])
            assert column.read(row, row + 1).tolist() == [row]

    with ThreadPoolExecutor(4) as threads:
        for _ in range(10):
            column = Column(np.int64)
            list(threads.map(own_rows, [column] * 4, range(4)))
            assert column.read().tolist() == list(range(200)) and column.search(77) == 77
    assert len(files) == 10


def test_lanes_are_written_at_their_rows_up_to_the_stop():
    lanes = np.arange(1, 1 + 6 * 3 * 2).reshape(6, 3, 2)
    firsts = np.array([6, 9, 0, 15, 18])
    expected = np.zeros((21, 2), int)
    for first, lane in zip(firsts, lanes, strict=False):
        expected[first : first + 3] = lane
    column = Column(np.int16, (2,))
    column.write_lanes(firsts[:0], lanes, 17)
    column.write_lanes(firsts, lanes, 17)
    np.testing.assert_equal(column.read(), expected[:17])
