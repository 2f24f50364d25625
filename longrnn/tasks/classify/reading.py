"""Documents with a label each: from their records, from a table of labels, or from the folders that they lie in."""

import array
import contextlib
import dataclasses
import hashlib
import json
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from longrnn.config import Reading, Remembered
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.selection import edges_of, selected
from longrnn.data.read import read_bare
from longrnn.document import Document
from longrnn.errors import LongRNNError, Unlabelled, quote
from longrnn.files.charsets import STDIN
from longrnn.files.folders import list_files
from longrnn.files.parts import DocumentLabel, End, Opening, Part
from longrnn.files.sources import Sources, holds_no, label_files, read_parts
from longrnn.settings import Values
from longrnn.tasks.classify import labels as forms
from longrnn.tasks.classify.labels import Label

_NONE = -1
_PEEKED_DOCUMENTS = 1000
_PARTS_OF_A_SET = frozenset(("train", "training", "dev", "val", "valid", "validation", "test", "testing", "eval"))
_HINT = (
    "Give each a label, or put the files of each class in a folder, or name a table's columns with --text-column and "
    "--label-column, or give --labels a table of document,label. For numbers at each row, pass --target-columns."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled:
    """Raw documents, and the label of each."""

    inputs: RawCorpus
    labels: list[Label]
    """The distinct ones, all of one kind."""
    places: list[str]
    """Where each of those was first met."""
    which: np.ndarray
    """For each document, the index of its label."""

    @property
    def lengths(self) -> np.ndarray:
        """The positions of each document."""
        return np.diff(self.inputs.offsets.read())

    def only(self, chosen: np.ndarray) -> Self:
        """Keep the documents whose flags are set, and that are not empty."""
        chosen = chosen & (self.lengths > 0)
        if chosen.all():
            return self
        inputs = selected(self.inputs, edges_of(self.inputs, chosen))
        return dataclasses.replace(self, inputs=inputs, which=self.which[chosen])

    def identity(self) -> Values:
        """Identify the content and the labels."""
        identity = self.inputs.identity()
        digest = hashlib.sha256(json.dumps([identity["sha256"], self.labels]).encode())
        digest.update(self.which.data)
        return identity | {"sha256": digest.hexdigest()}


def read(data: Sources, reading: Reading) -> Labelled:
    """Read the documents that have labels. The others are only counted."""
    tap = _Tap()
    raw = read_bare(tap.passed(read_parts(data, reading, with_spans=False)), reading)
    if not raw.documents:
        raise holds_no("documents")
    found = tap.own if tap.has_own or _names_labels(reading) else tap.folders
    if not found.places:
        column = f" under {quote(reading.label_column)}" if reading.label_column else ""
        raise Unlabelled(f"{raw.place} and on: no document has a label{column}. {_HINT}")
    if found is tap.folders:
        _require_classes(found)
        raw.understood["Each document's label is the name of its folder."] = None
    labels = forms.with_numbers(found.labels, found.places, reading.values().get("decimal"))
    forms.require_one_kind(labels, found.places)
    which = np.array(found.which, np.int32)
    if found.first_without:
        log.warning(f"Unlabelled documents left out: {(which == _NONE).sum():,}. The first is {found.first_without}.")
        return _without_unlabelled(Labelled(raw, labels, found.places, which))
    return Labelled(raw, labels, found.places, which)


def shows_labels(data: Sources, reading: Reading, *, lacks_spans: bool) -> bool:
    """Say whether the first documents of data that can be read again have labels as a whole, and no spans.

    If it is known that it `lacks_spans`, it is also enough that the files lie directly in two or more folders within
    the one named. Otherwise any fault in the data is left for the reading of its spans to report.
    """
    sources = data if isinstance(data, list | tuple) else [data]
    try:
        paths = [each for each in sources if isinstance(each, str | os.PathLike)]
        files = [(Path(source), path) for source in paths for path in list_files(source)]
        is_whole = len(paths) + sum(isinstance(each, Document) for each in sources) == len(sources)
        if not is_whole or any(path == STDIN or not path.is_file() for _, path in files):
            return False
    except LongRNNError:
        return False
    with contextlib.nullcontext() if lacks_spans else contextlib.suppress(LongRNNError):
        if (shown := _first_evidence(read_parts(data, reading, with_spans=False))) is not None:
            return shown
    folders = {path.parent.parts[len(source.parts) :] for source, path in files} - {()}
    return lacks_spans and not _names_labels(reading) and len(folders) > 1 and all(len(each) == 1 for each in folders)


def _names_labels(reading: Reading) -> bool:
    """Whether the settings say where the labels are, which is then not in the names of folders."""
    return bool(label_files(reading) or (reading.label_column and not isinstance(reading.label_column, Remembered)))


def _first_evidence(parts: Iterator[Part]) -> bool | None:
    documents = 0
    for part in parts:
        if isinstance(part, DocumentLabel):
            is_blank = part.value is None or (isinstance(part.value, str | list) and not part.value)
            if part.beside_spans or not is_blank:
                return not part.beside_spans
        documents += isinstance(part, End)
        if documents > _PEEKED_DOCUMENTS:
            break
    return None


class _Found:
    """The labels of the documents so far."""

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self.places: list[str] = []
        self.which = array.array("i")
        self.first_without = ""
        self._indices: dict[tuple[type, Label], int] = {}

    def add(self, label: Label | None, place: str) -> None:
        """Take the next document's."""
        if label is None:
            self.first_without = self.first_without or place
            self.which.append(_NONE)
            return
        index = self._indices.setdefault((type(label), label), len(self.labels))
        if index == len(self.labels):
            self.labels.append(label)
            self.places.append(place)
        self.which.append(index)


class _Tap:
    """Collects the labels of the documents that pass: their own, and the names of their folders."""

    def __init__(self) -> None:
        self.own = _Found()
        self.folders = _Found()
        self.has_own = False
        """Whether any has a place for a label, even an empty one."""

    def passed(self, parts: Iterable[Part]) -> Iterator[Part]:
        """Give the parts, and keep their labels."""
        given = None
        folder = None
        file = None
        for part in parts:
            if isinstance(part, Opening):
                folder = next(iter(part.folders), folder if part.name == file else None)
                file = part.name
            elif isinstance(part, DocumentLabel):
                given = part
            elif isinstance(part, End):
                if given and given.value is None and given.beside_spans:
                    raise LongRNNError(
                        f"{part.place} has spans or a target, and no label for the whole of it. One model takes one "
                        "kind: give it a label, or move it away."
                    )
                self.has_own |= given is not None
                self.own.add(given and forms.checked(given, part.place), part.place)
                self.folders.add(folder and forms.checked(DocumentLabel(folder), part.place), part.place)
                given = None
            yield part


def _require_classes(folders: _Found) -> None:
    for name, place in zip(folders.labels, folders.places, strict=True):
        if str(name).casefold() in _PARTS_OF_A_SET:
            raise Unlabelled(
                f"{place} has no label, and its folder {quote(name)} is a part of a data set, not a class. Name the "
                "folder that holds a folder for each class. To model plain text, pass --task lm."
            )


def _without_unlabelled(data: Labelled) -> Labelled:
    """Empty documents that have labels stay, after the others, since they count in scores."""
    is_labelled = data.which != _NONE
    kept = data.only(is_labelled)
    empty = data.which[is_labelled & (data.lengths == 0)]
    kept.inputs.offsets.append(np.full(len(empty), kept.inputs.positions))
    return dataclasses.replace(kept, which=np.concatenate([kept.which, empty]))
