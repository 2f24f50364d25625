"""Everything that training needs from the data, and its stored form in a run folder."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from longrnn.data.alphabet import Alphabet, fit_alphabet
from longrnn.data.column import Column
from longrnn.data.corpus import Corpus, encode
from longrnn.data.scheme import Bioes
from longrnn.data.spans import SPAN
from longrnn.data.split import split
from longrnn.data.spool import LABELS_HINT, Spool
from longrnn.data.summary import Counts, compare, count
from longrnn.errors import LongRNNError
from longrnn.files import checksum, read_versioned, replacing_folder, write_json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Dataset:
    alphabet: Alphabet
    hide: np.ndarray
    """For each id, how often training replaces it by the unknown id."""
    scheme: Bioes
    train: Corpus
    valid: Corpus | None
    counts: dict[str, Counts]
    """Of the data as `given`, and of its parts `train` and, if there is one, `valid`."""
    warnings: list[str]

    @classmethod
    def prepare(cls, data: Spool, valid: Spool | None, *, fraction: float | None, ngrams: int, seed: int) -> Self:
        """Without `valid`, hold out `fraction` of the data. The alphabet and labels come from the training part."""
        if not len(data.spans):
            raise LongRNNError(f"{data.place} and on: no document has a span, so there are no labels. {LABELS_HINT}")
        train, warnings = data, []
        if valid is None:
            train, valid = split(data, fraction, seed)
        if valid is None or not len(valid.spans):
            if valid is not None or fraction != 0:
                warnings.append("Validation would hold no span, so there is none, and the last model is kept.")
            valid = None
        alphabet, hide = fit_alphabet(train, ngrams)
        counts = {"given": count(data), "train": count(train)}
        scheme = Bioes(tuple(counts["train"].labels))
        if valid is not None:
            counts["valid"] = count(valid)
            warnings += compare(train, valid, alphabet)
        held = encode(valid, alphabet, scheme) if valid is not None else None
        return cls(alphabet, hide, scheme, encode(train, alphabet, scheme), held, counts, warnings)

    def save(self, path: Path) -> None:
        with replacing_folder(path) as folder:
            np.savez(folder / "alphabet.npz", codes=self.alphabet.codes, ngrams=self.alphabet.ngrams, hide=self.hide)
            parts = {"train": self.train, "valid": self.valid}
            stored = {
                "format_version": FORMAT_VERSION,
                "order": self.alphabet.order,
                "labels": self.scheme.labels,
                "parts": {name: _save_corpus(part, folder, name) for name, part in parts.items() if part},
                "counts": {name: dataclasses.asdict(counts) for name, counts in self.counts.items()},
                "warnings": self.warnings,
                "sha256": {file.name: checksum(file) for file in sorted(folder.iterdir())},
            }
            write_json(folder / "corpus.json", stored)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None if the folder is missing or damaged. It is only a cache, to be prepared again."""
        try:
            stored = read_versioned(folder / "corpus.json", FORMAT_VERSION)
            if any(checksum(folder / name) != digest for name, digest in stored["sha256"].items()):
                return None
            with np.load(folder / "alphabet.npz") as arrays:
                alphabet, hide = Alphabet(arrays["codes"], stored["order"], arrays["ngrams"]), arrays["hide"]
            parts = {name: _load_corpus(part, folder, name, alphabet.order) for name, part in stored["parts"].items()}
            counts = {name: Counts(**counts) for name, counts in stored["counts"].items()}
            scheme = Bioes(tuple(stored["labels"]))
            return cls(alphabet, hide, scheme, parts["train"], parts.get("valid"), counts, stored["warnings"])
        except (LongRNNError, OSError, KeyError, TypeError):
            return None


def _save_corpus(corpus: Corpus, folder: Path, name: str) -> dict[str, Any]:
    assert corpus.targets is not None
    for column in ("ids", "targets", "offsets", "spans"):
        getattr(corpus, column).save(folder / f"{name}.{column}")
    dtypes = {"ids": corpus.ids.dtype.str, "targets": corpus.targets.dtype.str}
    return {**dtypes, "labels": corpus.labels, "unknown": corpus.unknown}


def _load_corpus(stored: dict[str, Any], folder: Path, name: str, order: int) -> Corpus:
    return Corpus(
        ids=Column.open(folder / f"{name}.ids", stored["ids"], (order,)),
        targets=Column.open(folder / f"{name}.targets", stored["targets"]),
        offsets=Column.open(folder / f"{name}.offsets", np.int64),
        spans=Column.open(folder / f"{name}.spans", SPAN),
        labels=stored["labels"],
        unknown=stored["unknown"],
    )
