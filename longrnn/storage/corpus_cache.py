"""A dataset's stored form in a run folder. If it is lost or damaged, the data is prepared again."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.dataset import Dataset
from longrnn.data.raw.spans import SPAN
from longrnn.data.summary import Counts
from longrnn.storage import migrate
from longrnn.storage.description import describe, restore
from longrnn.system.column import Column
from longrnn.system.files import Json, checksum, read_sealed, replacing_folder, write_sealed

_COLUMNS = ("inputs", "offsets", "targets", "spacing", "target_offsets", "names")
_ORIGIN = "origin.json"


class Origin(NamedTuple):
    """The files that a dataset was last read from, and what a run needs of that reading beside the dataset."""

    files: str
    """The digest of their names and bytes."""
    reading: Json
    """The settings that they were read with."""
    excerpt: str | None


def save(dataset: Dataset, path: Path) -> None:
    """Store a dataset in a folder, which appears only when whole."""
    about, arrays = describe(dataset.encoder, dataset.scheme)
    with replacing_folder(path) as folder:
        np.savez(folder / "arrays.npz", noise=dataset.noise, **arrays)  # type: ignore[arg-type]
        parts = {"train": dataset.train, "valid": dataset.valid}
        stored = {
            **about,
            "parts": {name: _save_corpus(part, folder, name) for name, part in parts.items() if part},
            "counts": {name: dataclasses.asdict(counts) for name, counts in dataset.counts.items()},
            "warnings": dataset.warnings,
            "files": {file.name: checksum(file) for file in sorted(folder.iterdir())},
        }
        write_sealed(folder / "corpus.json", migrate.stamped(stored))


def load(folder: Path) -> Dataset | None:
    """Open a stored dataset, or give None if it is missing or damaged."""
    stored = read_sealed(folder / "corpus.json")
    if not (stored and all(_matches(folder / name, digest) for name, digest in stored["files"].items())):
        return None
    with np.load(folder / "arrays.npz") as file:
        arrays = dict(file)
    encoder, scheme = restore(migrate.description(migrate.readable(stored, folder)), arrays)
    parts = {
        name: _load_corpus(migrate.corpus_part(part, name), folder, name) for name, part in stored["parts"].items()
    }
    counts = {name: Counts(**counts) for name, counts in stored["counts"].items()}
    return Dataset(encoder, arrays["noise"], scheme, parts["train"], parts.get("valid"), counts, stored["warnings"])


def save_origin(origin: Origin, folder: Path) -> None:
    """Note where a stored dataset came from. Storing another there removes the note."""
    write_sealed(folder / _ORIGIN, migrate.stamped({"origin": origin._asdict()}))


def load_origin(folder: Path) -> Origin | None:
    """Give what `save_origin` noted, or None if that is missing or damaged."""
    stored = read_sealed(folder / _ORIGIN)
    return Origin(**migrate.origin(stored["origin"])) if stored else None


def _matches(file: Path, digest: str) -> bool:
    return file.is_file() and checksum(file) == digest


def _save_corpus(corpus: Corpus, folder: Path, name: str) -> Json:
    columns = {key: column for key in _COLUMNS if (column := getattr(corpus, key)) is not None}
    for key, column in (*columns.items(), *enumerate(corpus.levels), ("annotations", corpus.annotations)):
        if column is not None:
            column.save(folder / f"{name}.{key}")
    own = corpus.annotations
    return {
        "columns": {key: [column.dtype.str, column.shape] for key, column in columns.items()},
        "values": {"labels": corpus.labels, "unknown": corpus.unknown, "gaps": corpus.gaps},
        "levels": len(corpus.levels),
        "annotations": None if own is None else {"file": f"{name}.annotations", "dtype": own.dtype.descr},
    }


def _load_corpus(stored: Json, folder: Path, name: str) -> Corpus:
    columns: Json = {
        key: Column.open(folder / f"{name}.{key}", dtype, tuple(shape))
        for key, (dtype, shape) in stored["columns"].items()
    }
    levels = tuple(Column.open(folder / f"{name}.{level}", SPAN) for level in range(stored["levels"]))
    own = stored["annotations"]
    annotations = own and Column.open(folder / own["file"], np.dtype(list(map(tuple, own["dtype"]))))
    return Corpus(levels=levels, annotations=annotations, **columns, **stored["values"])
