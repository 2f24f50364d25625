"""GenBank's flat files. The sequence streams, and only the features of the wanted types are parsed, one at a time."""

import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES, batched
from longrnn.files.input_file import File
from longrnn.files.lines import LIMIT, Lines
from longrnn.files.parts import OPEN_3, OPEN_5, End, Opening, Part
from longrnn.genomes import FASTA
from longrnn.genomes.circles import Circular
from longrnn.genomes.formats.annotations import PSEUDOGENES, Annotations
from longrnn.genomes.formats.fasta import Record
from longrnn.genomes.formats.transcripts import SIGNS, Exon, Transcript, open_ends
from longrnn.genomes.labels import CODING, stranded

_LOCUS = re.compile(r"LOCUS\s+(\S+)(?:.*?\s([0-9]{1,18})\s+(?:bp|aa)\b)?(.*)")
_VERSION = re.compile(r"VERSION\s+(\w+\.[0-9]+)(\s|$)")
_QUALIFIER = re.compile(r'^/(\w+)=?("(?:[^"]|"")*+"|.*)', re.MULTILINE)
_QUALIFIER_COLUMN = 12
"""Types begin in column 6 and qualifiers in column 22. Anything before this column is a type."""
_OF_THE_ASSEMBLY = ("source", "gap", "assembly_gap")
"""The types that a record has before anyone annotates it."""
_NUMBERS_AND_BLANKS = dict.fromkeys(map(ord, "0123456789 \t"))
_NOT_SEQUENCE = re.compile(r"[^A-Za-z*.\-0-9 \t]")


class _Range(NamedTuple):
    """The bases `[start, end)` of a location, counted from 0."""

    start: int
    end: int
    strand: int
    partial: int
    remote: str | None
    """The other record in which they lie, if they do."""


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read each record's sequence, in capitals, and its features of the types that `reading` names."""
    found = Annotations(file.name, reading) if labelled else None
    records = _records(file.lines(), found)
    yield Opening(file.name, FASTA)
    yield from found.label(records, "its record") if found else records


def _records(lines: Lines, found: Annotations | None) -> Iterator[Record]:
    """Each record's letters and its end, before which its features are added to `found`."""
    id = None
    for line in lines:
        if locus := _LOCUS.match(line):
            place = lines.place
            declared = int(locus[2] or 0)
            is_circular = "circular" in locus[3].lower()
            id = _read_heading(lines, locus[1], declared if is_circular else 0, found)
            length = 0
            for batch in batched(_sequence_lines(lines, id), lambda line: SPAN_BYTES + len(line)):
                letters = "".join(batch).translate(_NUMBERS_AND_BLANKS)
                length += len(letters)
                yield letters.upper()
            if is_circular and length:
                yield Circular()
            if locus[2] and declared != length:
                raise LongRNNError(
                    f"{place}: it declares {declared:,} bases, but {quote(id)} has {length:,}. Download it again, "
                    "or correct the LOCUS line."
                )
            yield End(place, id, labelled=False)
        elif line.strip() if id else line.startswith(("FEATURES", "ORIGIN")):  # a release's files have a heading
            raise lines.error(f"{quote(line)} is outside any record. Each must begin with LOCUS, and end with //.")
    if not id:
        raise LongRNNError(f"{lines.name} has no line that begins with LOCUS. Give GenBank, or FASTA with GFF3.")


def _read_heading(lines: Lines, id: str, circle: int, found: Annotations | None) -> str:
    """Read as far as the sequence, and give the id: the accession and version if there is one, as in NCBI's FASTA."""
    in_table = False
    kind = None
    entry = ""
    first_line = 0
    for line in filter(str.strip, lines):
        if not line[:_QUALIFIER_COLUMN].expandtabs()[:_QUALIFIER_COLUMN].strip():
            if kind and len(entry := f"{entry}\n{line.strip()}") > LIMIT:
                raise lines.error(f"the feature has over {LIMIT:,} characters, the limit. Is a line broken?")
            continue
        if found and kind:
            _add_feature(found, id, kind, entry, first_line, circle)
        keyword, entry, *_ = *line.split(maxsplit=1), ""
        kind = None
        first_line = lines.number
        if keyword == "ORIGIN" and line.startswith(keyword):
            return id
        if line.startswith(("//", "LOCUS")):
            break
        if not line[0].isspace():
            in_table = keyword == "FEATURES"
            id = version[1] if (version := _VERSION.match(line)) else id
        elif found and in_table:
            kind = found.types.get(keyword.casefold())
            if kind or keyword not in _OF_THE_ASSEMBLY:
                found.mentioned.add(id)
            if not kind and keyword != "source":
                found.skip(keyword)
    raise lines.error(
        f'the record {quote(id)} ends without ORIGIN and a sequence. Download it as "GenBank (full)", or give FASTA '
        "with GFF3."
    )


def _sequence_lines(lines: Lines, id: str) -> Iterator[str]:
    for line in lines:
        if line.startswith("//"):
            return
        if line.startswith("LOCUS"):
            break
        if odd := _NOT_SEQUENCE.search(line):
            raise lines.error(f"a sequence holds {quote(odd[0])}, not a letter. Remove it.")
        yield line
    raise lines.error(f"the record {quote(id)} does not end with //. Was the file cut short? Download it again.")


def _add_feature(found: Annotations, id: str, kind: str, entry: str, line: int, circle: int) -> None:
    """Add an entry of the feature table. A CDS that is spliced from several places is a partial transcript for each."""
    place = f"{found.name}, line {line}"
    ranges = _ranges("".join(entry.partition("\n/")[0].split()), circle, place)
    qualifiers = {key: value.strip('"') for key, value in _QUALIFIER.findall(entry)}
    if circle:
        found.circular.add(id)
    if kind != CODING:
        for each in sorted(each for each in ranges if not each.remote):
            found.add(id, each.start, each.end, stranded(kind, SIGNS[each.strand]), line)
        return
    if qualifiers.keys() & {"pseudo", "pseudogene"}:
        found.notes[PSEUDOGENES] += 1
        return
    codon_start = qualifiers.get("codon_start", "1")
    code = qualifiers.get("transl_table", "0")
    if codon_start not in ("1", "2", "3") or not re.fullmatch("[0-9]{1,2}", code):
        raise LongRNNError(
            f"{place}: /codon_start and /transl_table are {quote(codon_start)} and {quote(code)}. The first must be "
            "1, 2 or 3, and the second a number such as 11."
        )
    gene = qualifiers.get("locus_tag")  # a /gene is a name, which the copies of a gene may share
    phase = int(codon_start) - 1
    runs = _runs(ranges, circle)
    for index, run in enumerate(runs):
        partial = OPEN_5 * (index > 0 or phase > 0) | OPEN_3 * (index < len(runs) - 1)
        exons = []
        for each in run:
            partial |= each.partial
            exons.append(Exon(each.start, each.end, phase, line))
            phase = (phase - (each.end - each.start)) % 3
        if not run[0].remote:
            found.add_transcript(id, Transcript(run[0].strand, exons, gene, partial, int(code) or None, in_order=True))


def _ranges(location: str, circle: int, place: str) -> list[_Range]:
    """A location's ranges, from 5' to 3'. A site between two bases has none."""
    from Bio.SeqFeature import AfterPosition, BeforePosition, Location

    try:
        if location.count("(") != location.count(")"):  # Biopython would take a last digit for the bracket
            raise ValueError(location)
        with warnings.catch_warnings(action="ignore"):  # of 91..5, which crosses the origin of a circle
            parts = Location.fromstring(location, circle, bool(circle)).parts
    except (ValueError, AssertionError):
        raise LongRNNError(
            f"{place}: the location {quote(location)} cannot be read. Write it like 10..90 or "
            "complement(join(<10..90,200..310))."
        ) from None
    ranges = []
    for part in parts:
        marks = {type(part.start), type(part.end)}
        partial = open_ends(part.strand, left=BeforePosition in marks, right=AfterPosition in marks)
        ranges.append(_Range(int(part.start), int(part.end), part.strand, partial, part.ref))
    return [each for each in ranges if each.start < each.end]


def _runs(ranges: list[_Range], circle: int) -> list[list[_Range]]:
    """Part ranges wherever the next is not further along the same strand of the same record."""
    runs: list[list[_Range]] = []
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
