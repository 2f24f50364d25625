"""Whatever a user calls data (files, folders, standard input, `Document`s) as one stream of parts."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from longrnn.config import Reading
from longrnn.document import Document
from longrnn.errors import LongRNNError, quote
from longrnn.format_table import DEFAULT_SCHEME, FORMATS
from longrnn.formats import brat, documents, load
from longrnn.formats.charsets import STDIN
from longrnn.formats.detection import open_file
from longrnn.formats.genome import genomes
from longrnn.formats.input_file import File
from longrnn.formats.parts import Opening, Part
from longrnn.formats.recording import record_files
from longrnn.formats.recording.label_files import LabelFiles, holds_labels
from longrnn.formats.token_records import INFO_FILE
from longrnn.spelling import verbatim
from longrnn.system.files import RUN_FILE

Source = str | os.PathLike[str] | Document
Sources = Source | Iterable[Source]

MOST_NAMED = 10
"""The files that a message lists."""

log = logging.getLogger(__name__)


def read_parts(data: Sources, reading: Reading, *, with_spans: bool) -> Iterator[Part]:
    """Read each source once, in order. Without `with_spans`, labels are not even looked at."""
    unpaired: list[File] = []
    label_paths = label_files(reading)
    labels = LabelFiles(label_paths, reading) if label_paths and with_spans else None
    not_data = {path.resolve() for path in label_paths}
    with_spans = with_spans and not labels
    standoff = brat.Corpus(reading, labelled=with_spans)
    for number, source in each_source(data):
        if isinstance(source, Document):
            yield from _with_labels(documents.read(source, number, reading, with_spans=with_spans), labels, reading)
        else:
            strays = _Strays()
            for path in _without_companions(list_files(source)):
                if not_data and path.resolve() in not_data:
                    continue
                if _describes_data(path, reading):
                    continue
                if standoff.takes(path):
                    continue
                file = open_file(path, reading, labelled=with_spans)
                strays.add(file.name, "fasta" if file.format.paired or file.format.caseless else file.format.name)
                if with_spans and file.format.paired:
                    unpaired.append(file)
                else:
                    yield from _with_labels(_read(file, reading, with_spans), labels, reading)
            if not with_spans:
                strays.warn()
    yield from standoff.read()
    yield from genomes.read_paired(unpaired, reading)
    if labels:
        labels.check_matches()


def label_files(reading: Reading) -> list[Path]:
    """List the files of `--labels`. A folder gives its tables, texts and files of annotations."""
    paths = []
    for source in reading.labels or ():
        files = list_files(source)
        if Path(source).is_dir() and not (files := list(filter(holds_labels, files))):
            raise LongRNNError(f"--labels {source} holds no file with the suffix of one of intervals. Name the files.")
        paths += files
    return paths


def require_named_labels(reading: Reading) -> None:
    """Refuse a file of intervals that would label any recording, for a run that has two sets of them."""
    if (paths := label_files(reading)) and LabelFiles(paths, reading).for_one:
        raise LongRNNError(
            f"--labels {paths[0]} names no recording, so it would label those of --valid too. Give it a column "
            "document, or give a file for each recording."
        )


def _with_labels(parts: Iterator[Part], labels: LabelFiles | None, reading: Reading) -> Iterator[Part]:
    """Intervals give each row one label, unless they may overlap. Then they are spans like any others."""
    for part in labels.applied(parts) if labels else parts:
        if isinstance(part, Opening) and reading.label_columns:
            part = part._replace(format=part.format._replace(scheme="columns"))
        elif isinstance(part, Opening) and (labels or part.format.annotated):
            scheme = DEFAULT_SCHEME if reading.overlaps == "keep" else "rows"
            part = part._replace(format=part.format._replace(scheme=scheme))
        yield part


def _without_companions(paths: list[Path]) -> list[Path]:
    """Leave out the files that belong to another, as a WFDB record's signals and segments do to its header."""
    suffixes = [suffix for format in FORMATS.values() if format.has_companions for suffix in format.suffixes.split()]
    owners = {path.with_suffix("") for path in paths if path.suffix.lower() in suffixes}
    headers = (path for path in paths if path.suffix.lower() in suffixes)
    named = {other for path in headers for other in record_files.named_by(path) if other != path}
    unnamed = (path for path in paths if path not in named)
    return [path for path in unnamed if path.suffix.lower() in suffixes or path.parent / path.stem not in owners]


def _describes_data(path: Path, reading: Reading) -> bool:
    """Whether this is Hugging Face's description of the files beside it, which their readers look up."""
    return path.name == INFO_FILE and reading.format != "text"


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


def _read(file: File, reading: Reading, with_spans: bool) -> Iterator[Part]:
    if with_spans and file.empty:
        raise LongRNNError(f"{file.name} is empty. Remove it, or fill it.")
    yield Opening(file.name, file.format)
    yield from load(file.format.read)(file, reading, labelled=with_spans)


def list_files(source: str | os.PathLike[str]) -> list[Path]:
    """List a source's files: itself, or a folder's in sorted order, without hidden ones and run folders."""
    path = Path(source)
    verbatim(path)
    if path == STDIN:
        return [path]
    if not os.path.exists(source):  # noqa: PTH110, as Path.exists raises on a text that was given for a path
        name = verbatim(source)
        hint = "Check the path." if name.split() == [name] else "Check the path, or wrap a text in longrnn.Document."
        raise LongRNNError(f"{name if len(name) < 1000 and name.isprintable() else quote(name)}: no such file. {hint}")
    if not path.is_dir():
        return [path]
    if not (files := list(_walk(path, ()))):
        raise LongRNNError(f"{path} holds no data files. Hidden files and run folders are not read.")
    return files


def _walk(folder: Path, parents: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    try:
        if real in parents or _is_run(folder):
            return
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise LongRNNError(f"{folder} cannot be read: {error.strerror}.") from None
    for entry in entries:
        verbatim(entry)
        yield from _walk(entry, (*parents, real)) if entry.is_dir() else [entry]


def _is_run(folder: Path) -> bool:
    if not (folder / RUN_FILE).is_file():
        return False
    with (folder / RUN_FILE).open("rb") as file:
        return b'"longrnn_version"' in file.read(200)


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
