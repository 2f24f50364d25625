"""An annotation file's features, by sequence, and the check that they fit the sequences that they are given."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES
from longrnn.files.parts import SPANS_IN_A_PART, End, Part, RawGaps, RawSpans
from longrnn.files.seen import SeenNames
from longrnn.files.spool import KeyedSpool, Spool
from longrnn.genomes.exons import RawGenes
from longrnn.genomes.formats.stops import add_missing_stop
from longrnn.genomes.formats.transcripts import (
    NO_PHASE,
    SIGNS,
    Transcript,
    declared_code,
    exon_rows,
    phases_count_from_one,
)
from longrnn.genomes.labels import CODING, type_and_strand
from longrnn.system.column import Column
from longrnn.system.units import counted

_FEATURE = np.dtype([(name, "i8") for name in ("start", "end", "label", "phase", "group", "line")])

log = logging.getLogger(__name__)


def wanted_types(types: tuple[str, ...] | None) -> dict[str, str]:
    """Give the types of feature to read as their labels spell them, by their names in lower case."""
    return {kind.casefold(): CODING if kind.casefold() == "cds" else kind for kind in types or [CODING]}


def none_of_the_types(name: str, wanted: dict[str, str], others: Counter[str]) -> LongRNNError:
    """Make the error for a file that has only `others`, and none of the `wanted` types."""
    return LongRNNError(
        f"{name} has no feature of type {' or '.join(map(quote, wanted.values()))}. It has "
        f"{', '.join(quote(kind) for kind, _ in others.most_common(8))}: choose with --gff-type."
    )


def log_notes(name: str, notes: Counter[str]) -> None:
    """Warn of all that was not taken as it stood in a file."""
    for what, count in notes.items():
        log.warning(f"{name}: {what}: {count:,}.")


class Region(NamedTuple):
    """A range of a sequence that a file says it covers, with the line that does."""

    start: int
    end: int
    line: int


class Annotations:
    """One file's features. Files list them in any order, so they wait on disk. One sequence's come back at once."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.has_genes = False
        """Whether transcripts were looked for."""
        self.regions = KeyedSpool[str, Region]()
        self.mentioned: set[str] = set()
        """The sequences that have a line of any type, which shows that they have been annotated."""
        self.circular: set[str] = set()
        self.notes = Counter[str]()
        """How many there were of each thing that was not taken as it stood."""
        self._features = KeyedSpool[str, tuple[int, ...]]()
        self._transcripts = KeyedSpool[str, Transcript]()
        self._labels: list[str] = []
        self._label_indices: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._features or self._transcripts)

    def add(self, sequence: str, start: int, end: int, label: str, phase: int, group: int, line: int) -> None:
        """Add a feature at `[start, end)`, counted from 0. The parts of a split feature share a `group`."""
        self._features.add(sequence, (start, end, self._index_of(label), phase, group, line))
        if label == CODING and self.has_genes:
            self.notes["coding features without a strand, which are no transcripts"] += 1

    def add_transcript(self, sequence: str, transcript: Transcript) -> None:
        """Add a transcript, whose exons are also features."""
        self.has_genes = True
        self._transcripts.add(sequence, transcript, SPAN_BYTES + transcript.exon_bytes)

    def label(self, parts: Iterator[str | End], source: str) -> Iterator[Part]:
        """The sequences with their features. One that the file does not mention is unannotated."""
        length = 0
        seen = SeenNames()
        given = Spool[tuple[str, bool]]()
        matched = False
        trusted = self._phases_are_sound()
        bases = Column(np.uint8)
        for part in parts:
            if isinstance(part, str):
                length += len(part)
                if self.has_genes:
                    bases.append(np.frombuffer(part.encode(), np.uint8))
                yield part
                continue
            if seen.repeats(part.id):
                raise LongRNNError(f"{part.place}: the id {quote(part.id)} stands twice in one file. Rename one.")
            is_mentioned = part.id in self.mentioned or part.id in self.regions
            if part.id.startswith("#") and part.id not in self.mentioned:
                raise LongRNNError(
                    f"{part.place}: the id {quote(part.id)} begins with #, so its lines in {self.name} cannot be told "
                    "from comments. Rename it in both files."
                )
            is_annotated = part.id in self._features or part.id in self._transcripts
            matched = matched or is_annotated or part.id in self.regions
            given.add((part.id, is_annotated), SPAN_BYTES + len(part.id))
            yield from self.parts_of(part.id, length, source, trusted=trusted, bases=bases)
            yield part._replace(labelled=True, unannotated=not is_mentioned)
            length = 0
            bases.truncate(0)
        self._check_the_rest(given, source, matched=matched)
        log_notes(self.name, self.notes)

    def parts_of(
        self, sequence: str, length: int, source: str, *, trusted: bool = True, bases: Column | None = None
    ) -> Iterator[RawSpans | RawGaps | RawGenes]:
        """Give one sequence's spans and transcripts, and forget them. Its `bases` may show missing stop codons."""
        has = f"{quote(sequence)} has {length:,} bases in {source}"
        circle = length if sequence in self.circular else None
        rows = self._rows(sequence)
        rows["phase"] = self._phases(rows, trusted)
        if circle:
            rows = self._unwrapped(rows, circle)
        transcripts = list(self._transcripts.of(sequence))
        self._features.discard(sequence)
        self._transcripts.discard(sequence)
        for transcript in transcripts:
            if bases and add_missing_stop(transcript, bases, trusted=trusted):
                self.notes["transcripts whose stop codon was taken from the sequence"] += 1
        exons, lines = exon_rows(transcripts, circle, trusted=trusted)
        rows = np.sort(np.concatenate([rows, self._as_features(exons, lines)]), order="line")
        unlabelled = self._outside_regions(sequence, length, has)
        for row in rows[rows["end"] > length][:1]:
            raise self._misfit(row["line"], f"a feature ends at {row['end']:,}, but {has}")
        for start, end in unlabelled.tolist():
            self.notes["bases outside ##sequence-region, which count as unlabelled"] += end - start
            for line in rows["line"][(rows["start"] < end) & (start < rows["end"])][:1]:
                raise LongRNNError(
                    f"{self.name}, line {line}: the feature reaches into {start + 1}-{end} of {quote(sequence)}, "
                    "which is outside its ##sequence-region. Correct that line, or remove it."
                )
        for first in range(0, len(rows), SPANS_IN_A_PART):
            part = rows[first : first + SPANS_IN_A_PART]
            spans = [(start, end, self._labels[label]) for start, end, label, *_ in part.tolist()]
            yield RawSpans(f"{self.name}, line {part['line'][0]}", spans, part["phase"].tolist())
        if self.has_genes or len(unlabelled):
            yield RawGenes(exons, declared_code(transcripts))
            yield RawGaps(unlabelled.tolist())

    def _index_of(self, label: str) -> int:
        if label not in self._label_indices:
            self._label_indices[label] = len(self._labels)
            self._labels.append(label)
        return self._label_indices[label]

    def _as_features(self, exons: np.ndarray, lines: np.ndarray) -> np.ndarray:
        rows = np.zeros(len(exons), _FEATURE)
        for name in ("start", "end", "phase"):
            rows[name] = exons[name]
        rows["line"] = lines
        for strand, sign in SIGNS.items():
            rows["label"][exons["strand"] == strand] = self._index_of(CODING + sign)
        return rows

    def _outside_regions(self, sequence: str, length: int, has: str) -> np.ndarray:
        """The ranges that the file does not claim to cover."""
        ranges = []
        covered = 0
        for start, end, line in sorted(self.regions.of(sequence)) or [Region(0, length, 0)]:
            if end > length:
                raise self._misfit(line, f"it declares {end:,} bases, but {has}")
            ranges.append((covered, start))
            covered = max(covered, end)
        ranges.append((covered, length))
        return np.array([(start, end) for start, end in ranges if start < end], np.int64).reshape(-1, 2)

    def _check_the_rest(self, given: Iterable[tuple[str, bool]], source: str, *, matched: bool) -> None:
        """Count the annotated sequences that were not given, unless it seems that they are only named otherwise.

        `given` has each sequence's id, and whether it had features.
        """
        rest = [*self._features, *(sequence for sequence in self._transcripts if sequence not in self._features)]
        lacking = set(map(_bare_id, rest))
        bare = {_bare_id(id): id for id, annotated in given if rest and not annotated and _bare_id(id) in lacking}
        renamed = [sequence for sequence in rest if _bare_id(sequence) in bare]
        if renamed or (rest and not matched):
            sequence = (renamed or rest)[0]
            lines = [*self._rows(sequence)["line"], *(one.exons[0].line for one in self._transcripts.of(sequence))]
            first = [id for id, _ in itertools.islice(given, 4)]
            problem = f"the sequence {quote(sequence)} is not in {source}, which has {quote(first)}"
            if renamed:
                problem += (
                    f". If it is {quote(bare[_bare_id(sequence)])}, rename one of them: the ids differ by a chr "
                    "prefix, a version or case"
                )
            raise self._misfit(min(lines), problem)
        if rest:
            count = sum(1 for id in rest for spool in (self._features, self._transcripts) for _ in spool.of(id))
            log.warning(
                f"{self.name}: features left out, on {counted(len(rest), 'sequence')} that {source} lacks: "
                f"{count:,}. The first is on {quote(rest[0])}."
            )

    def _rows(self, sequence: str) -> np.ndarray:
        """A sequence's rows, sorted by feature, and each feature's parts from its 5' end."""
        rows = np.fromiter(self._features.of(sequence), _FEATURE)
        return rows[np.lexsort((np.where(self._is(rows, "-"), -rows["start"], rows["start"]), rows["group"]))]

    def _is(self, rows: np.ndarray, *strands: str, kind: str | None = None) -> np.ndarray:
        labels = rows["label"].tolist()
        pairs = {label: type_and_strand(self._labels[label]) for label in set(labels)}
        fitting = {label: kind in (None, own) and strand in strands for label, (own, strand) in pairs.items()}
        return np.fromiter(map(fitting.__getitem__, labels), bool)

    def _phases(self, rows: np.ndarray, trusted: bool) -> np.ndarray:
        """The phases as given or, failing that, counted from a whole first codon through the feature's parts."""
        _, firsts, groups = np.unique(rows["group"], return_index=True, return_inverse=True)
        before = np.cumsum(rows["end"] - rows["start"]) - (rows["end"] - rows["start"])
        phases = np.where(trusted & (rows["phase"] != NO_PHASE), rows["phase"], (before[firsts][groups] - before) % 3)
        return phases * self._is(rows, "+", "-", kind=CODING)

    def _phases_are_sound(self) -> bool:
        """Some converters write GenBank's codon_start, which counts from 1, for every feature."""
        is_one = Counter[bool]()
        for rows in map(self._rows, self._features):
            rows = rows[self._is(rows, "+", "-", kind=CODING)]
            _, firsts, groups = np.unique(rows["group"], return_index=True, return_inverse=True)
            phases = rows["phase"][firsts][np.bincount(groups, rows["end"] - rows["start"]) % 3 == 0]
            is_one.update((phases == 1).tolist())
        for sequence in self._transcripts:
            is_one.update(phases_count_from_one(self._transcripts.of(sequence)))
        if wrong := is_one.total() >= 3 and is_one[True] / is_one.total() > 0.9:
            log.warning(f"{self.name} gives whole genes the phase 1, so its phases are ignored, and counted afresh.")
        return not wrong

    def _unwrapped(self, rows: np.ndarray, length: int) -> np.ndarray:
        """A feature that runs past the end of a circular sequence goes on at its start."""
        beyond = (length <= rows["start"]) & (rows["end"] <= 2 * length)
        rows["start"][beyond] -= length
        rows["end"][beyond] -= length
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


def _bare_id(id: str) -> str:
    """An id without what databases disagree on."""
    bare = re.sub(r"^chr(omosome)?_?|(?<=[0-9]{5})\.[0-9]+$", "", id.lower())
    return "m" if bare == "mt" else bare
