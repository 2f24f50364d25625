"""What the records of JSON or Parquet can hold beside spans. A wing adds each such layout."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from longrnn import registry
from longrnn.config import Reading
from longrnn.files.input_file import File
from longrnn.files.parts import Part
from longrnn.files.span_json.long_records import Parsed


class Entry(NamedTuple):
    """A parsed record, with its place in the file."""

    value: Parsed
    place: str
    default_id: str


class RecordLayout(ABC):
    """One way in which records hold documents. A file's first record decides for all."""

    def __init__(self, reading: Reading, *, labelled: bool) -> None:
        self.reading = reading
        self.labelled = labelled

    def uses(self, key: str) -> bool:
        """Say whether a record's key may be needed. Other columns of Parquet are not read."""
        return True

    @abstractmethod
    def suits(self, record: Parsed) -> bool:
        """Say whether a file whose first record is this has the layout."""

    @abstractmethod
    def read(self, file: File, entries: Iterable[Entry], features: Parsed = None) -> Iterator[Part]:
        """Read the records. `features` is Hugging Face's description of the columns, if the file has it."""


def layouts(reading: Reading, *, labelled: bool) -> list[RecordLayout]:
    """Make every wing's layouts, for one file."""
    kinds = (registry.load(each) for wing in registry.wings() for each in wing.record_layouts)
    return [kind(reading, labelled=labelled) for kind in kinds]


def class_names(features: Parsed, key: str) -> Sequence[str]:
    """The names of a column's classes. A list of them is described as `{"feature": ...}`, or as `[...]`."""
    feature = features.get(key) if isinstance(features, dict) else None
    if isinstance(feature, list) and feature:
        feature = feature[0]
    if isinstance(feature, dict):
        feature = feature.get("feature", feature)
    names = feature.get("names") if isinstance(feature, dict) else None
    return names if isinstance(names, list) and all(isinstance(name, str) for name in names) else ()
