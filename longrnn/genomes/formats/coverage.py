"""Coverage beside sequences, from bedGraph and bigWig files. Each file is one feature, with 0 where it says nothing."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files import extras
from longrnn.files.input_file import File, format_suffix
from longrnn.files.parts import End, SideRows
from longrnn.files.side_files import SideFiles
from longrnn.genomes import BED
from longrnn.system.column import CHUNK, Column

_INTERVAL = np.dtype([("start", np.int64), ("end", np.int64), ("value", np.float32)])
_LINES_AT_ONCE = 1 << 14


class _BedGraph:
    """A file's intervals, on disk."""

    def __init__(self, path: Path) -> None:
        self._intervals = Column(_INTERVAL)
        self._extents: dict[str, tuple[int, int]] = {}
        """Where each sequence's intervals lie among them."""
        self.reaches: dict[str, int] = defaultdict(int)
        """The least length of each sequence."""
        file = File(path, BED, None, empty=False, pipe=None)
        for name, rows in itertools.groupby(self._rows(file), lambda row: row[0]):
            first = len(self._intervals)
            while batch := [row[1:] for row in itertools.islice(rows, _LINES_AT_ONCE)]:
                self._intervals.append(batch)
            self._extents[name] = (first, len(self._intervals))

    def values(self, name: str, start: int, stop: int) -> np.ndarray:
        """Give the value of each base from `start` up to `stop`."""
        first, last = self._extents[name]

        def count_before(edge: int, field: str) -> int:
            return bisect.bisect_left(
                range(last), edge, first, key=lambda at: self._intervals.read(at, at + 1)[field][0]
            )

        rows = self._intervals.read(count_before(start + 1, "end"), count_before(stop, "start"))
        edges = np.r_[start, np.c_[rows["start"], rows["end"]].ravel().clip(start, stop), stop]
        return np.pad(np.c_[np.zeros(len(rows)), rows["value"]].ravel(), (0, 1)).repeat(np.diff(edges))

    def _rows(self, file: File) -> Iterator[tuple[str, int, int, float]]:
        for number, line in enumerate(file.lines(), 1):
            cells = line.split()
            if not cells or cells[0] in ("track", "browser") or cells[0].startswith("#"):
                continue
            try:
                name, *edges, value = cells
                start, end = (int(float(edge)) for edge in edges)  # R writes 100000 as 1e+05
                row = (name, start, end, float(value))
            except (ValueError, OverflowError):
                raise LongRNNError(
                    f"{file.name}, line {number}: {quote(line)} is not bedGraph, whose lines are like chr1 0 100 2.5."
                ) from None
            if name in self._extents or not self.reaches[name] <= start < end < 1 << 62:
                raise LongRNNError(
                    f"{file.name}, line {number}: {quote(line)} is empty, out of order, or overlaps the interval "
                    "before it. Sort the file, as `sort -k1,1 -k2,2n` does, and give each track a file of its own."
                )
            self.reaches[name] = end
            yield row


class _BigWig:
    """An open file."""

    def __init__(self, path: Path) -> None:
        self._name = str(path)
        library = extras.library("pyBigWig", "bigwig", self._name)
        with extras.refusing_damage(self._name, "bigWig"):
            self._file = library.open(str(path.absolute()))
            self.reaches: dict[str, int] = self._file.chroms()

    def values(self, name: str, start: int, stop: int) -> np.ndarray:
        """Give the value of each base from `start` up to `stop`."""
        known = min(stop, self.reaches[name])
        with extras.refusing_damage(self._name, "bigWig"):
            found = np.nan_to_num(self._file.values(name, start, known) if start < known else [])
        return np.pad(found, (0, stop - start - len(found)))


class Coverage(SideFiles):
    """Depth varies over orders of magnitude, so a feature is its `arcsinh`, which is about its logarithm."""

    def __init__(self, paths: list[Path]) -> None:
        self._tracks = {
            path: (_BigWig if format_suffix(path) in (".bw", ".bigwig") else _BedGraph)(path) for path in paths
        }
        self._unmatched = dict(self._tracks)
        self._first_sequence = ""

    def rows(self, end: End, length: int) -> Iterator[SideRows]:
        """Give a column for each file."""
        name = str(end.id)
        self._first_sequence = self._first_sequence or name
        for path, track in self._tracks.items():
            if name in track.reaches:
                self._unmatched.pop(path, None)
            if track.reaches.get(name, 0) > length:
                raise LongRNNError(
                    f"{path} goes up to {track.reaches[name]:,} on {quote(name)}, which has {length:,} bases. Is it of "
                    "this assembly?"
                )
        for start in range(0, length, size := max(1, CHUNK // len(self._tracks))):
            values = np.zeros((min(size, length - start), len(self._tracks)), np.float32)
            for column, track in enumerate(self._tracks.values()):
                if name in track.reaches:
                    values[:, column] = track.values(name, start, start + len(values))
            yield SideRows(f"The coverage of {quote(name)}", np.arcsinh(values))

    def finish(self) -> None:
        """Refuse a file that names none of the sequences."""
        for path, track in self._unmatched.items() if self._first_sequence else ():
            raise LongRNNError(
                f"{path} has none of the sequences, such as {quote(self._first_sequence)}. It has "
                f"{quote(list(track.reaches)[:5])}. Spell their names alike."
            )
