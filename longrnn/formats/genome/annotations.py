"""A GFF3 or BED file's features, by sequence, and the check that they fit the sequences that they are given."""

import logging
from array import array
from collections.abc import Iterator

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.formats.parts import SPANS_IN_A_PART, End, Part, RawSpans

CODING = "CDS"
NO_PHASE = -1

_FEATURE = np.dtype([(name, "i8") for name in ("start", "end", "label", "phase", "group", "line")])

log = logging.getLogger(__name__)


def stranded(kind: str, strand: str) -> str:
    """Make a feature's label: CDS+, CDS-, or just the type for one without a strand."""
    if strand in ("+", "-"):
        return kind + strand
    return f"{kind}." if kind.endswith(("+", "-", ".")) else kind  # or its last character would be taken for a strand


def type_and_strand(label: str) -> tuple[str, str]:
    """Split a label into its type and its strand, which is a full stop if it has none."""
    return (label[:-1], label[-1]) if label[1:].endswith(("+", "-", ".")) else (label, ".")


class Annotations:
    """One file's features. They wait in memory, at 48 bytes each, since files list them in any order."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lengths: dict[str, tuple[int, int]] = {}
        """Those that the file declares, with the line that does."""
        self.circular: set[str] = set()
        self._features: dict[str, array[int]] = {}
        self._labels: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._features)

    def add(self, sequence: str, start: int, end: int, label: str, phase: int, group: int, line: int) -> None:
        """Add a feature at `[start, end)`, counted from 0. The parts of a split feature share a `group`."""
        index = self._labels.setdefault(label, len(self._labels))
        self._features.setdefault(sequence, array("q")).extend((start, end, index, phase, group, line))

    def label(self, parts: Iterator[str | End], source: str) -> Iterator[Part]:
        """The sequences with their features. One that has none is taken to hold none."""
        length = 0
        seen = dict[str, None]()
        trusted = self._phases_are_sound()
        for part in parts:
            if isinstance(part, str):
                length += len(part)
                yield part
                continue
            if part.id in seen:
                raise LongRNNError(f"{part.place}: the id {quote(part.id)} stands twice in one file. Rename one.")
            seen[part.id] = None
            yield from self._spans(part.id, length, source, trusted)
            yield part._replace(labelled=True)
            length = 0
        for sequence in self._features:
            if sequence not in seen:
                problem = f"the sequence {quote(sequence)} is not in {source}, which has {quote(list(seen)[:4])}"
                raise self._misfit(self._rows(sequence)["line"][0], problem)

    def _spans(self, sequence: str, length: int, source: str, trusted: bool) -> Iterator[RawSpans]:
        has = f"{quote(sequence)} has {length:,} bases in {source}"
        declared, line = self.lengths.get(sequence, (length, 0))
        if declared != length:
            raise self._misfit(line, f"it declares {declared:,} bases, but {has}")
        rows = self._rows(sequence)
        rows["phase"] = self._phases(rows, trusted)
        if sequence in self.circular:
            rows = self._unwrapped(rows, length)
        for row in rows[rows["end"] > length][:1]:
            raise self._misfit(row["line"], f"a feature ends at {row['end']:,}, but {has}")
        rows = np.sort(rows, order="line")
        labels = list(self._labels)
        for first in range(0, len(rows), SPANS_IN_A_PART):
            part = rows[first : first + SPANS_IN_A_PART]
            spans = [(start, end, labels[label]) for start, end, label, *_ in part.tolist()]
            yield RawSpans(f"{self.name}, line {part['line'][0]}", spans, part["phase"].tolist())

    def _rows(self, sequence: str) -> np.ndarray:
        """A sequence's rows, sorted by feature, and each feature's parts from its 5' end."""
        rows = np.array(self._features.get(sequence, ()), np.int64).view(_FEATURE)
        return rows[np.lexsort((np.where(self._is(rows, "-"), -rows["start"], rows["start"]), rows["group"]))]

    def _is(self, rows: np.ndarray, *strands: str, kind: str | None = None) -> np.ndarray:
        pairs = map(type_and_strand, self._labels)
        return np.array([kind in (None, own) and strand in strands for own, strand in pairs], bool)[rows["label"]]

    def _phases(self, rows: np.ndarray, trusted: bool) -> np.ndarray:
        """The phases as given or, failing that, counted from a whole first codon through the feature's parts."""
        _, firsts, groups = np.unique(rows["group"], return_index=True, return_inverse=True)
        before = np.cumsum(rows["end"] - rows["start"]) - (rows["end"] - rows["start"])
        phases = np.where(trusted & (rows["phase"] != NO_PHASE), rows["phase"], (before[firsts][groups] - before) % 3)
        return phases * self._is(rows, "+", "-", kind=CODING)

    def _phases_are_sound(self) -> bool:
        """Some converters write GenBank's codon_start, which counts from 1, for every feature."""
        phases = [np.empty(0, np.int64)]
        for rows in map(self._rows, self._features):
            rows = rows[self._is(rows, "+", "-", kind=CODING)]
            _, firsts, groups = np.unique(rows["group"], return_index=True, return_inverse=True)
            phases.append(rows["phase"][firsts][np.bincount(groups, rows["end"] - rows["start"]) % 3 == 0])
        whole = np.concatenate(phases)
        if wrong := len(whole) >= 3 and np.mean(whole == 1) > 0.9:
            log.warning(f"{self.name} gives whole genes the phase 1, so its phases are ignored, and counted afresh.")
        return not wrong

    def _unwrapped(self, rows: np.ndarray, length: int) -> np.ndarray:
        """A feature that runs past the end of a circular sequence goes on at its start."""
        crosses = (rows["start"] < length) & (length < rows["end"]) & (rows["end"] <= rows["start"] + length)
        left = rows[crosses]
        right = rows[crosses]
        left["end"] = length
        right["start"] = 0
        right["end"] -= length
        for part, other, strand in ((right, left, "+"), (left, right, "-")):
            part["phase"] = (part["phase"] - (other["end"] - other["start"]) * self._is(part, strand, kind=CODING)) % 3
        return np.concatenate([rows[~crosses], left, right])

    def _misfit(self, line: int, problem: str) -> LongRNNError:
        return LongRNNError(
            f"{self.name}, line {line}: {problem}. Sequences and annotations are paired in the order given, "
            "and must be of the same assembly."
        )
