"""An annotation file's features, by sequence, and the check that they fit the sequences that they are given."""

import bisect
import heapq
import logging
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import OBJECT_BYTES, SPAN_BYTES, batched
from longrnn.files.parts import OPEN_5, Part, RawGaps, RawSpans
from longrnn.files.seen import SeenNames
from longrnn.files.spool import KeyedSpool
from longrnn.genomes.circles import Circular
from longrnn.genomes.exons import RawGenes
from longrnn.genomes.formats.fasta import Record
from longrnn.genomes.formats.transcripts import NO_PHASE, SIGNS, Exon, Transcript, exon_rows, on_circle
from longrnn.genomes.labels import CODING
from longrnn.genomes.settings import GenomeReading
from longrnn.system.column import Column
from longrnn.system.units import counted

PSEUDOGENES = "pseudogenes, which are left out"

_MOST_OTHER_TYPES = 1000

log = logging.getLogger(__name__)


class Annotations:
    """One file's features. Files list them in any order, so they wait on disk. One sequence's come back at once."""

    def __init__(self, name: str, reading: Reading) -> None:
        self.name = name
        kinds = GenomeReading.within(reading).gff_type or [CODING]
        self.types = {kind.casefold(): CODING if kind.casefold() == "cds" else kind for kind in kinds}
        """The types to read as their labels spell them, by their names in lower case."""
        self.regions = KeyedSpool[str, tuple[int, int, int]]()
        """The start and end of each range that the file says it covers, and the line that does."""
        self.mentioned: set[str] = set()
        """The sequences that have a line of any type, which shows that they have been annotated."""
        self.circular: set[str] = set()
        self.notes = Counter[str]()
        """How many there were of each thing that was not taken as it stood."""
        self._features = KeyedSpool[str, tuple[int, int, int, str]]()
        self._transcripts = KeyedSpool[str, Transcript]()
        self._other_types = Counter[str]()
        self._first_phases = Counter[int]()
        """Those of the transcripts that seem whole."""

    def skip(self, kind: str) -> None:
        """Count a feature of a type that was not asked for."""
        if kind in self._other_types or len(self._other_types) < _MOST_OTHER_TYPES:
            self._other_types[kind] += 1

    def add(self, sequence: str, start: int, end: int, label: str, line: int) -> None:
        """Add a feature that is no transcript, at `[start, end)` counted from 0."""
        self._features.add(sequence, (line, start, end, label), SPAN_BYTES + len(label))
        if label == CODING:
            self.notes["CDS without a strand, which can be learned as spans but not as genes"] += 1

    def add_transcript(self, sequence: str, transcript: Transcript) -> None:
        """Add a transcript, whose exons are also features."""
        self._transcripts.add(sequence, transcript, SPAN_BYTES + 3 * OBJECT_BYTES * len(transcript.exons))
        if not transcript.partial & OPEN_5 and transcript.length % 3 == 0:
            self._first_phases[transcript.exons[0].phase] += 1

    def label(self, parts: Iterator[Record], source: str) -> Iterator[Part]:
        """Give the sequences of `source` with their features. One that the file does not mention is unannotated."""
        length = 0
        bases = Column(np.uint8)
        seen = SeenNames()
        first_ids: list[str] = []
        listed = {_bare_id(sequence) for sequence in (*self._features, *self._transcripts)}
        namesakes = {}
        has_features = False
        is_matched = False
        for part in parts:
            if isinstance(part, Circular):
                continue
            if isinstance(part, str):
                length += len(part)
                if self._transcripts:
                    bases.append(np.frombuffer(part.encode(), np.uint8))
                yield part
                continue
            if seen.repeats(part.id):
                raise LongRNNError(f"{part.place}: the id {quote(part.id)} stands twice in one file. Rename one.")
            if part.id.startswith("#") and part.id not in self.mentioned:
                raise LongRNNError(
                    f"{part.place}: the id {quote(part.id)} begins with #, so its lines in {self.name} cannot be told "
                    "from comments. Rename it in both files."
                )
            if part.id in self._features or part.id in self._transcripts:
                has_features = True
            elif _bare_id(part.id) in listed:
                namesakes[_bare_id(part.id)] = part.id
            is_matched |= part.id in self.regions
            first_ids = [*first_ids, part.id][:4]
            yield from self._parts_of(part.id, length, bases, source)
            yield part._replace(labelled=True, unannotated=not (part.id in self.mentioned or part.id in self.regions))
            self.mentioned.discard(part.id)
            length = 0
            bases.truncate(0)
        if rest := list(dict.fromkeys([*self._features, *self._transcripts])):
            self._leave_out(rest, source, first_ids, namesakes, is_matched=is_matched or has_features)
        elif self._other_types and not (has_features or self.notes[PSEUDOGENES]):
            raise LongRNNError(
                f"{self.name} has no feature of type {' or '.join(map(quote, self.types.values()))}. It has "
                f"{', '.join(quote(kind) for kind, _ in self._other_types.most_common(8))}: choose with --gff-type."
            )
        for what, count in self.notes.items():
            log.warning(f"{self.name}: {what}: {count:,}.")

    def _parts_of(self, sequence: str, length: int, bases: Column, source: str) -> Iterator[Part]:
        """One sequence's spans in the order of their lines, its transcripts and its gaps. They are then forgotten."""
        has = f"{quote(sequence)} has {length:,} bases in {source}"
        circle = length if sequence in self.circular else 0
        transcripts = [self._completed(each, bases, circle) for each in self._transcripts.of(sequence)]
        exons = sorted(
            (line, start, end, label, phase)
            for transcript in transcripts
            for label in [CODING + SIGNS[transcript.strand]]
            for start, end, phase, line in transcript.exons
        )
        features = (
            (line, side.start, side.end, label, 0)
            for line, start, end, label in self._features.of(sequence)
            for side in on_circle(Exon(start, end), 1, circle)
        )
        gaps = self._outside_regions(sequence, length, has)
        for batch in batched(heapq.merge(exons, features), lambda span: SPAN_BYTES):
            for line, start, end, *_ in batch:
                if end > length:
                    raise self._misfit(line, f"a feature ends at {end:,}, but {has}")
                if (index := bisect.bisect_left(gaps, (end,))) and start < gaps[index - 1][1]:
                    raise LongRNNError(
                        f"{self.name}, line {line}: the feature reaches into {gaps[index - 1][0] + 1}-"
                        f"{gaps[index - 1][1]} of {quote(sequence)}, which is outside its ##sequence-region. Correct "
                        "that line, or remove it."
                    )
            spans = [span[1:4] for span in batch]
            yield RawSpans(f"{self.name}, line {batch[0][0]}", spans, [span[4] for span in batch])
        if transcripts:
            codes = Counter(each.genetic_code for each in transcripts if each.genetic_code)
            yield RawGenes(exon_rows(transcripts), max(sorted(codes), key=codes.__getitem__, default=None))
        if gaps:
            self.notes["bases outside ##sequence-region, which count as unlabelled"] += sum(b - a for a, b in gaps)
            yield RawGaps(gaps)
        self._features.discard(sequence)
        self._transcripts.discard(sequence)

    def _completed(self, transcript: Transcript, bases: Column, circle: int) -> Transcript:
        """A transcript with its stop codon and all its phases. `circle` is 0 unless the sequence is one."""
        if circle and not transcript.in_order:
            transcript.rotate(circle)
        # Some converters write GenBank's codon_start, which counts from 1, as the phase of every line.
        if self._first_phases[1] >= max(3, 0.9 * self._first_phases.total()):
            first, *later = transcript.exons
            transcript.exons = [first._replace(phase=max(0, first.phase - 1))]
            transcript.exons += [exon._replace(phase=NO_PHASE) for exon in later]
        if transcript.add_missing_stop(bases):
            self.notes["transcripts whose stop codon was taken from the sequence"] += 1
        transcript.count_phases()
        if circle:
            transcript.wrap(circle)
        return transcript

    def _outside_regions(self, sequence: str, length: int, has: str) -> list[tuple[int, int]]:
        """The ranges that the file does not claim to cover."""
        ranges = []
        covered = 0
        for start, end, line in sorted(self.regions.of(sequence)) or [(0, length, 0)]:
            if end > length:
                raise self._misfit(line, f"it declares {end:,} bases, but {has}")
            ranges.append((covered, start))
            covered = max(covered, end)
        return [(start, end) for start, end in [*ranges, (covered, length)] if start < end]

    def _leave_out(
        self, rest: list[str], source: str, first_ids: list[str], namesakes: dict[str, str], *, is_matched: bool
    ) -> None:
        """Count the features of the sequences that were not given, unless it seems that they are only named otherwise.

        `namesakes` are the given sequences without features, by their bare ids.
        """
        renamed = [sequence for sequence in rest if _bare_id(sequence) in namesakes]
        if renamed or not is_matched:
            sequence = (renamed or rest)[0]
            problem = f"the sequence {quote(sequence)} is not in {source}, which has {quote(first_ids)}"
            if renamed:
                problem += (
                    f". If it is {quote(namesakes[_bare_id(sequence)])}, rename one of them: the ids differ by a chr "
                    "prefix, a version or case"
                )
            raise self._misfit(min(self._lines_of(sequence)), problem)
        count = sum(1 for sequence in rest for _ in self._lines_of(sequence))
        log.warning(
            f"{self.name}: features left out, on {counted(len(rest), 'sequence')} that {source} lacks: {count:,}. "
            f"The first is on {quote(rest[0])}."
        )

    def _lines_of(self, sequence: str) -> Iterator[int]:
        """A line of each of a sequence's features."""
        yield from (line for line, *_ in self._features.of(sequence))
        yield from (transcript.exons[0].line for transcript in self._transcripts.of(sequence))

    def _misfit(self, line: int, problem: str) -> LongRNNError:
        return LongRNNError(
            f"{self.name}, line {line}: {problem}. Sequences and annotations are paired in the order given, "
            "and must be of the same assembly."
        )


def _bare_id(id: str) -> str:
    """An id without what databases disagree on."""
    bare = re.sub(r"^chr(omosome)?_?|(?<=[0-9]{5})\.[0-9]+$", "", id.lower())
    return "m" if bare == "mt" else bare
