"""The files that reading a run's data would open, so that a resumed run can know them by their bytes, unparsed.

Equal bytes under equal names give equal data. The reverse does not hold: other files may hold the same data, which
only reading them can show. A reader that opens a file which it was not given lists it in its `Intake`.
"""

import contextlib
import functools
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.files.charsets import STDIN
from longrnn.files.folders import list_files
from longrnn.files.input_file import stem_of
from longrnn.files.intake import Intake, Listing, intakes
from longrnn.files.side_files import side_paths
from longrnn.files.sources import Sources, label_files
from longrnn.system.files import StrPath, checksum


class SourceFiles:
    """The files of a run's training data, validation data and `--labels`, with their side files."""

    def __init__(self, parts: dict[str, list[StrPath]], reading: Reading) -> None:
        self._parts = parts
        self._reading = reading
        self._first_state = self._hash(_state)

    @classmethod
    def of(cls, data: Sources, valid: Sources | None, reading: Reading) -> Self | None:
        """Find the files, or give None unless all the data is in files that can be read again.

        It reads from no pipe and no iterator, which may make each file as it goes. A file that is missing is left for
        its reader to report.
        """
        parts = {}
        for name, part in ({"train": data} if valid is None else {"train": data, "valid": valid}).items():
            sources = part if isinstance(part, list | tuple) else [part]
            parts[name] = [source for source in sources if isinstance(source, str | os.PathLike)]
            if len(parts[name]) < len(sources):
                return None
        files = cls(parts, reading)
        return files if files._first_state else None

    def digest(self) -> str | None:
        """Hash the files' names and bytes, but not where they are. Give None if one cannot be read."""
        return self._hash(checksum)

    def are_untouched(self) -> bool:
        """Say whether no file has been written, added or removed since they were found."""
        return self._hash(_state) == self._first_state

    def _hash(self, describe: Callable[[Path], object]) -> str | None:
        digest = hashlib.sha256()
        # Readers notice a file that comes twice, as one of --labels may within a folder of recordings.
        numbers: dict[str, int] = {}
        try:
            for role, path in self._files():
                if path == STDIN or not path.is_file():
                    return None
                real = os.path.realpath(path)
                about = None if real in numbers else describe(path)
                digest.update(json.dumps([role, path.name, numbers.setdefault(real, len(numbers)), about]).encode())
        except (LongRNNError, OSError):
            return None
        return digest.hexdigest()

    def _files(self) -> Iterator[tuple[str, Path]]:
        """Yield each file in the order of reading, with what it is to the run."""
        listing = functools.lru_cache(64)(_by_stem)
        all_intakes = intakes(self._reading, labelled=False)
        for name, sources in self._parts.items():
            for number, source in enumerate(sources):
                for path in list_files(source):
                    yield f"{name} {number}", path
                    yield from (("side", other) for other in _side_files(path, all_intakes, listing))
        yield from (("labels", path) for path in label_files(self._reading))
        yield from (("features", path) for path in side_paths(self._reading))


def companions(paths: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield each input with each other file that belongs to it, such as a record's samples or a text's annotations."""
    listing = functools.lru_cache(64)(_by_stem)
    all_intakes = intakes(Reading(), labelled=False)
    for path in filter(Path.is_file, paths):
        with contextlib.suppress(OSError):  # a folder that cannot be listed
            yield from ((path, other) for other in _side_files(path, all_intakes, listing))


def _state(path: Path) -> list[int]:
    found = path.stat()
    return [found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns]


def _side_files(path: Path, all_intakes: list[Intake], listing: Listing) -> list[Path]:
    """List what a file's reader may open beside it. One too many costs only its hashing."""
    found = {other for intake in all_intakes for other in intake.side_files(path, listing)}
    return sorted(other for other in found if other != path and other.is_file())


def _by_stem(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in folder.iterdir():
        found[stem_of(path)].append(path)
    return found
