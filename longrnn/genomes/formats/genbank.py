"""GenBank's flat files. A record's features wait in memory, and its sequence streams."""

import re
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import batches
from longrnn.files.input_file import File
from longrnn.files.lines import LIMIT, Lines
from longrnn.files.parts import OPEN_3, OPEN_5, End, Opening, Part
from longrnn.files.seen import SeenNames
from longrnn.genomes import FASTA
from longrnn.genomes.formats import locations
from longrnn.genomes.formats.annotations import Annotations, log_notes, none_of_the_types, wanted_types
from longrnn.genomes.formats.locations import Range
from longrnn.genomes.formats.transcripts import NO_PHASE, SIGNS, Exon, Transcript, open_ends
from longrnn.genomes.labels import CODING, stranded
from longrnn.genomes.settings import GenomeReading
from longrnn.system.column import Column

_LOCUS = re.compile(r"LOCUS\s+(\S+)(?:.*?\s([0-9]{1,18})\s+(?:bp|aa)\b)?")
_QUALIFIER_COLUMN = 12
"""Types begin in column 6 and qualifiers in column 22. Anything before this column is a type."""
_QUALIFIERS = ("codon_start", "transl_table", "locus_tag", "pseudo", "pseudogene")
_OF_THE_ASSEMBLY = ("source", "gap", "assembly_gap")
"""The types that a record has before anyone annotates it."""
_NUMBERS_AND_BLANKS = dict.fromkeys(map(ord, "0123456789 \t"))
_NOT_SEQUENCE = re.compile(r"[^A-Za-z*.\-]")


@dataclass
class _Feature:
    """An entry of a feature table."""

    kind: str
    line: int
    location: str
    qualifiers: dict[str, str] = field(default_factory=dict)
    """Those of `_QUALIFIERS` that it has."""
    past_location: bool = False
    in_quotes: bool = False

    def add_line(self, text: str) -> None:
        """Take one of the lines after the first."""
        if text.startswith("/") and not self.in_quotes:
            self.past_location = True
            key, _, value = text[1:].partition("=")
            if key in _QUALIFIERS:
                self.qualifiers[key] = value.strip('"')
        if self.past_location:
            self.in_quotes ^= text.count('"') % 2 == 1
        else:
            self.location += text


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read each record's sequence, in capitals, and its features of the types that `reading` names."""
    yield Opening(file.name, FASTA)
    yield from _Reader(file.lines(), reading, labelled=labelled).records()


class _Reader:
    """Reads one file."""

    def __init__(self, lines: Lines, reading: Reading, *, labelled: bool) -> None:
        self._lines = lines
        self._reading = reading
        self._labelled = labelled
        self._wanted = wanted_types(GenomeReading.within(reading).gff_type) if labelled else {}
        self._others = Counter[str]()
        self._notes = Counter[str]()
        self._any_wanted = False
        self._bases = Column(np.uint8)
        """The current record's, which show where a stop codon has been left out."""
        self._is_annotated = False
        """Whether the current record has any feature, of whatever type."""

    def records(self) -> Iterator[Part]:
        """Give the parts of all records. A release's files have a heading before the first."""
        lines = self._lines
        seen = SeenNames()
        records = 0
        for line in lines:
            if locus := _LOCUS.match(line.removeprefix("\ufeff")):
                end = yield from self._record(locus)
                if self._labelled and seen.repeats(end.id):
                    raise LongRNNError(f"{end.place}: the id {quote(end.id)} stands twice in one file. Rename one.")
                records += 1
                yield end
            elif line.strip() if records else line.startswith(("FEATURES", "ORIGIN")):
                raise lines.error(f"{quote(line)} is outside any record. Each must begin with LOCUS, and end with //.")
        if not records:
            raise LongRNNError(f"{lines.name} has no line that begins with LOCUS. Give GenBank, or FASTA with GFF3.")
        if self._labelled and not self._any_wanted and self._others.keys() - {"source"}:
            raise none_of_the_types(lines.name, self._wanted, self._others)
        log_notes(lines.name, self._notes)

    def _record(self, locus: re.Match[str]) -> Generator[Part, None, End]:
        lines = self._lines
        place = lines.place
        self._is_annotated = False
        id, features = self._heading(locus[1])
        length = 0
        self._bases.truncate(0)
        for letters in self._sequence(id):
            length += len(letters)
            if features:
                self._bases.append(np.frombuffer(letters.encode(), np.uint8))
            yield letters
        if locus[2] and int(locus[2]) != length:
            raise LongRNNError(
                f"{place}: it declares {int(locus[2]):,} bases, but {quote(id)} has {length:,}. Download it again, "
                "or correct the LOCUS line."
            )
        if self._labelled:
            found = Annotations(lines.name)
            found.has_genes = "cds" in self._wanted
            circle = length if "circular" in locus.string[locus.end(1) :].lower() else None
            if circle:
                found.circular.add(id)
            for feature in features:
                self._add(found, id, feature, circle)
            yield from found.parts_of(id, length, "its record", bases=self._bases)
            self._notes += found.notes
        return End(place, id, self._labelled, unannotated=not self._is_annotated)

    def _heading(self, id: str) -> tuple[str, list[_Feature]]:
        """Read as far as the sequence. The id is the accession and version if there is one, as in NCBI's FASTA."""
        features: list[_Feature] = []
        feature = None
        in_table = False
        for line in self._lines:
            if not (text := line.strip()):
                continue
            if not line[0].isspace():
                keyword, *words = text.split()
                in_table = keyword == "FEATURES"
                if keyword == "VERSION" and words and re.fullmatch(r"\w+\.[0-9]+", words[0]):
                    id = words[0]
                if keyword == "ORIGIN":
                    return id, features
                if keyword in ("//", "LOCUS"):
                    break
            elif in_table and self._labelled and line.expandtabs()[:_QUALIFIER_COLUMN].strip():
                kind, *location = text.split()
                feature = None
                self._is_annotated |= kind.casefold() in self._wanted or kind not in _OF_THE_ASSEMBLY
                if kind.casefold() in self._wanted:
                    feature = _Feature(self._wanted[kind.casefold()], self._lines.number, "".join(location))
                    features.append(feature)
                    self._any_wanted = True
                elif kind in self._others or len(self._others) < 1000:
                    self._others[kind] += 1
            elif in_table and feature:
                feature.add_line(text)
                if len(feature.location) > LIMIT:
                    raise self._lines.error(f"the location has over {LIMIT:,} characters, the limit. Is a line broken?")
        raise self._lines.error(
            f'the record {quote(id)} ends without ORIGIN and a sequence. Download it as "GenBank (full)", or give '
            "FASTA with GFF3."
        )

    def _sequence(self, id: str) -> Iterator[str]:
        """Give the letters in chunks."""
        lines = self._lines
        held: list[str] = []
        size = 0
        for line in lines:
            if line.startswith("LOCUS"):
                break
            ended = line.startswith("//")
            if not ended:
                held.append(line)
                size += batches.SPAN_BYTES + len(line)
            if ended or size >= batches.BATCH_BYTES:
                letters = "".join(held).translate(_NUMBERS_AND_BLANKS)
                if odd := _NOT_SEQUENCE.search(letters):
                    after = len(held) - next(index for index, each in enumerate(held) if odd[0] in each)
                    raise LongRNNError(
                        f"{lines.name}, line {lines.number - after + (not ended)}: a sequence holds {quote(odd[0])}, "
                        "not a letter. Remove it."
                    )
                yield letters.upper()
                held.clear()
                size = 0
            if ended:
                return
        raise lines.error(f"the record {quote(id)} does not end with //. Was the file cut short? Download it again.")

    def _add(self, found: Annotations, id: str, feature: _Feature, circle: int | None) -> None:
        ranges = self._ranges(feature, circle)
        if feature.kind != CODING:
            for each in ranges:
                if not each.remote:
                    label = stranded(feature.kind, SIGNS[each.strand])
                    found.add(id, each.start, each.end, label, NO_PHASE, feature.line, feature.line)
        elif feature.qualifiers.keys() & {"pseudo", "pseudogene"}:
            self._notes["pseudogenes, which are left out"] += 1
        else:
            for transcript in self._transcripts(feature, ranges, circle):
                found.add_transcript(id, transcript)

    def _ranges(self, feature: _Feature, circle: int | None) -> list[Range]:
        """A feature's ranges. One that is written backwards crosses the origin, and ends beyond the sequence here."""
        try:
            ranges = locations.parse(feature.location.replace(" ", ""))
        except ValueError:
            ranges = None
        if ranges is None or not (circle or all(each.start < each.end for each in ranges)):
            raise LongRNNError(
                f"{self._lines.name}, line {feature.line}: the location {quote(feature.location)} cannot be read. "
                "Write it like 10..90 or complement(join(<10..90,200..310))."
            )
        return [each if each.start < each.end else each._replace(end=each.end + (circle or 0)) for each in ranges]

    def _transcripts(self, feature: _Feature, ranges: list[Range], circle: int | None) -> Iterator[Transcript]:
        """A CDS as one transcript or, if it is spliced from several places, as a partial one for each."""
        qualifiers = feature.qualifiers
        codon_start = qualifiers.get("codon_start", "1")
        code = qualifiers.get("transl_table", "0")
        if codon_start not in ("1", "2", "3") or not re.fullmatch("[0-9]{1,2}", code):
            raise LongRNNError(
                f"{self._lines.name}, line {feature.line}: /codon_start and /transl_table are {quote(codon_start)} "
                f"and {quote(code)}. The first must be 1, 2 or 3, and the second a number such as 11."
            )
        gene = qualifiers.get("locus_tag")  # a /gene is a name, which the copies of a gene may share
        phase = int(codon_start) - 1
        runs = _runs(ranges, circle)
        for index, run in enumerate(runs):
            first = run[0]
            partial = OPEN_5 * (index > 0) | OPEN_3 * (index < len(runs) - 1)
            transcript = Transcript(first.strand, gene, partial, int(code) or None, in_order=True)
            for each in run:
                transcript.partial |= open_ends(each.strand, left=each.open_left, right=each.open_right)
                transcript.add(Exon(each.start, each.end, phase, feature.line))
                phase = (phase - (each.end - each.start)) % 3
            if not first.remote:
                if len(runs) > 1:
                    self._notes["pieces of genes that are spliced from several places, which count as partial"] += 1
                yield transcript


def _runs(ranges: list[Range], circle: int | None) -> list[list[Range]]:
    """Part ranges wherever the next is not further along the same strand of the same record."""
    runs: list[list[Range]] = []
    for each in ranges:
        last = runs[-1][-1] if runs else None
        if last and (last.strand, last.remote) == (each.strand, each.remote):
            step = (each.start - last.start) * each.strand
            gap = each.start - last.end if each.strand > 0 else last.start - each.end
            if step > 0 or (circle and gap % circle < circle // 2):
                runs[-1].append(each)
                continue
        runs.append([each])
    return runs
