"""Whatever a user calls data (files, folders, standard input, `Document`s) as one stream of parts."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from longrnn import registry
from longrnn.config import Reading
from longrnn.document import Document
from longrnn.errors import LongRNNError, quote
from longrnn.files import documents
from longrnn.files.detection import open_file
from longrnn.files.folders import list_files
from longrnn.files.input_file import File
from longrnn.files.intake import Intake, intakes
from longrnn.files.parts import Opening, Part

Source = str | os.PathLike[str] | Document
Sources = Source | Iterable[Source]

MOST_NAMED = 10
"""The files that a message lists."""

log = logging.getLogger(__name__)


def read_parts(data: Sources, reading: Reading, *, with_spans: bool) -> Iterator[Part]:
    """Read each source once, in order. Without `with_spans`, labels are not even looked at."""
    all_intakes = intakes(reading, labelled=with_spans)
    own_labels = with_spans and not any(intake.label_files for intake in all_intakes)
    parts = _each_by_itself(data, reading, all_intakes, own_labels)
    for intake in all_intakes:
        parts = intake.applied(parts)
    return parts


def label_files(reading: Reading) -> list[Path]:
    """List the files of labels that the settings name."""
    return [path for intake in intakes(reading, labelled=False) for path in intake.label_files]


def _each_by_itself(data: Sources, reading: Reading, all_intakes: list[Intake], with_spans: bool) -> Iterator[Part]:
    for number, source in each_source(data):
        if isinstance(source, Document):
            yield from documents.read(source, number, with_spans=with_spans)
            continue
        strays = _Strays()
        paths: Iterable[Path] = list_files(source)
        for intake in reversed(all_intakes):
            paths = intake.data_among(paths)
        for path in paths:
            file = open_file(path, reading, labelled=with_spans)
            strays.add(file.name, file.format.family or file.format.name)
            if not (with_spans and any(intake.keeps(file) for intake in all_intakes)):
                folders = path.parent.parts[len(Path(source).parts) :]
                yield from _read(file, reading, with_spans, folders)
        if not with_spans:
            strays.warn()
    for intake in all_intakes:
        yield from intake.finish()


def each_source(data: Sources) -> Iterator[tuple[int, Source]]:
    """Give each path or `Document` of the data, with its number from 1."""
    single = isinstance(data, str | bytes | os.PathLike | Document | dict) or not isinstance(data, Iterable)
    for number, source in enumerate([data] if single else data, 1):  # type: ignore[arg-type]
        if not isinstance(source, str | os.PathLike | Document):
            raise LongRNNError(f"Item {number} of the data is {quote(source)}. Give paths or longrnn.Document objects.")
        yield number, source


def holds_no(things: str) -> LongRNNError:
    """Make the error for data that has none of some `things`, such as documents."""
    return LongRNNError(f"The data holds no {things}. If it is a generator, was it already used up?")


def _read(file: File, reading: Reading, with_spans: bool, folders: tuple[str, ...]) -> Iterator[Part]:
    if with_spans and file.empty:
        raise LongRNNError(f"{file.name} is empty. Remove it, or fill it.")
    yield Opening(file.name, file.format, folders)
    assert file.format.read
    yield from registry.load(file.format.read)(file, reading, labelled=with_spans)


def some_files(names: Sequence[str], count: int) -> str:
    """List the first `names` of `count` files, for a message."""
    return ", ".join(names[:MOST_NAMED]) + (f" and {count - MOST_NAMED:,} more" if count > MOST_NAMED else "")


class _Strays:
    """Finds the files of a folder that have another format than most."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._first: list[tuple[str, str]] = []
        """The first few files of each format, with that format."""

    def add(self, name: str, format: str) -> None:
        """Count a file."""
        self._counts[format] += 1
        if self._counts[format] <= MOST_NAMED:
            self._first.append((name, format))

    def warn(self) -> None:
        """Name them, if there are any."""
        if len(self._counts) > 1:
            [(usual, count)] = self._counts.most_common(1)
            names = some_files([name for name, format in self._first if format != usual], self._counts.total() - count)
            log.warning(f"Unlike the other files, these are not {usual} and were read in their own format: {names}.")
