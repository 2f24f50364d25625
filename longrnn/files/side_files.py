"""The files of `--features`, which hold numbers beside texts and sequences."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

import numpy as np

from longrnn import registry
from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import extras
from longrnn.files.documents import side_rows
from longrnn.files.folders import list_files
from longrnn.files.input_file import format_suffix
from longrnn.files.intake import Intake
from longrnn.files.parts import End, Part, Rows, SideRows


class SideFiles(ABC):
    """Some files of one kind. A subclass is made from their paths, and is named in its wing's `side_features`."""

    @abstractmethod
    def rows(self, end: End, length: int) -> Iterator[SideRows]:
        """Give the numbers of the document that has just been read, which has so many characters."""

    def finish(self) -> None:  # noqa: B027
        """Refuse files that have turned out not to be of this data."""


class Arrays(SideFiles):
    """An `.npy` for each document, named by its id or by its own file, with or without that one's suffix."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths: dict[str, Path] = {}
        self._owners: dict[Path, str] = {}
        for path in paths:
            if self._paths.setdefault(path.stem, path) != path:
                raise LongRNNError(f"--features has both {self._paths[path.stem]} and {path}. Rename one.")

    def rows(self, end: End, length: int) -> Iterator[SideRows]:
        """Read the file a part at a time. A map's pages count as the process's memory for as long as it is open."""
        id = str(end.id)
        names = (id, PurePath(id).name, PurePath(id).stem) if id == end.place else (id,)
        if (path := next((self._paths[name] for name in names if name in self._paths), None)) is None:
            raise LongRNNError(
                f"{end.place}: --features has no {quote(names[-1] + '.npy')}. Give each document an id, and a file of "
                "that name."
            )
        if self._owners.setdefault(path, end.place) != end.place:
            raise LongRNNError(f"{self._owners[path]} and {end.place} would both get {path}. Rename one.")

        def mapped() -> np.ndarray:
            with extras.refusing_damage(str(path), "an array"):
                return np.lib.format.open_memmap(path, "r")

        yield from side_rows(mapped(), lambda start, stop: np.array(mapped()[start:stop]), str(path))


def side_paths(reading: Reading) -> list[Path]:
    """List the files of `--features`."""
    return [path for source in reading.features or () for path in list_files(source)]


class SideIntake(Intake):
    """Gives each document its numbers."""

    def data_among(self, paths: Iterable[Path]) -> Iterable[Path]:
        """Leave out the files of `--features`."""
        own = {path.resolve() for path in side_paths(self.reading)}
        return [path for path in paths if path.resolve() not in own] if own else paths

    def applied(self, parts: Iterator[Part]) -> Iterator[Part]:
        """Put them before the end of each document that has any text."""
        return self._with_rows(parts, _opened(paths)) if (paths := side_paths(self.reading)) else parts

    def _with_rows(self, parts: Iterator[Part], files: SideFiles) -> Iterator[Part]:
        length = 0
        for part in parts:
            if isinstance(part, str):
                length += len(part)
            elif isinstance(part, Rows):
                raise LongRNNError(f"{part.place} is numbers, and --features is for texts. Drop it.")
            elif isinstance(part, End):
                if length and (part.labelled or part.unannotated or not self.labelled):
                    yield from files.rows(part, length)
                length = 0
            yield part
        files.finish()


def _opened(paths: list[Path]) -> SideFiles:
    kinds = registry.merged(lambda wing: wing.side_features)
    first = kinds.get(format_suffix(paths[0]))
    for path in paths:
        if format_suffix(path) not in kinds:
            raise LongRNNError(
                f"--features has {path}, and takes files that end in {', '.join(kinds)}. To choose among a table's "
                "columns, pass --feature-columns."
            )
        if kinds[format_suffix(path)] != first:
            raise LongRNNError(f"--features has both {paths[0]} and {path}. Give files of one kind.")
    return registry.load(kinds[format_suffix(paths[0])])(paths)
