"""GFF3, whose coordinates count from 1 and include the end. GTF is read too."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote as escape
from urllib.parse import unquote

from longrnn.errors import LongRNNError, quote
from longrnn.formats.genome import fasta
from longrnn.formats.genome.annotations import CODING, NO_PHASE, Annotations, stranded
from longrnn.formats.lines import Lines
from longrnn.formats.parts import End, OutputInfo, Tagged

_GROUPS = [re.compile(rf"(?:^|;)\s*{key}([^;]+)") for key in ("Parent=", "ID=", "transcript_id ")]
_REGION = re.compile(r"##sequence-region\s+(\S+)\s+1\s+([0-9]{1,18})\s*")
_UNESCAPED = ".:^*$@!+_?-|"


def read(lines: Lines, types: Sequence[str] | None) -> tuple[Annotations, Iterator[str | End] | None]:
    """The features of these types, and the file's own sequences if it ends with some."""
    wanted = {kind.casefold(): kind for kind in types or [CODING]}
    wanted = {key: CODING if key == "cds" else kind for key, kind in wanted.items()}
    found = Annotations(lines.name)
    others = Counter[str]()
    sequences = None
    for line in lines:
        if (line := line.strip()).upper() == "##FASTA" or line.startswith(">"):
            sequences = _sequences(lines, line)
            break
        if region := _REGION.fullmatch(line):
            found.lengths[unquote(region[1])] = int(region[2]), lines.number
        if not line or line.startswith(("#", "track ", "browser ")):
            continue
        columns = [column.strip() for column in line.split("\t", 8)]
        if len(columns) < 8:
            raise lines.error(f"{quote(line)} has {len(columns)} columns. GFF3 has 9, parted by tabs.")
        sequence = unquote(columns[0])
        kind = unquote(columns[2])
        attributes = "".join(columns[8:])
        if "is_circular=true" in attributes.lower():
            found.circular.add(sequence)
        if kind.casefold() in wanted:
            _add(found, lines, sequence, wanted[kind.casefold()], columns, attributes)
        elif kind in others or len(others) < 1000:
            others[kind] += 1
    if others and not found and types != ():
        raise LongRNNError(
            f"{lines.name} has no feature of type {' or '.join(map(quote, wanted.values()))}. It has "
            f"{', '.join(quote(kind) for kind, _ in others.most_common(8))}: choose with --gff-type."
        )
    return found, sequences


def _add(found: Annotations, lines: Lines, sequence: str, kind: str, columns: list[str], attributes: str) -> None:
    start = lines.count(columns[3], "start")
    end = lines.count(columns[4], "end")
    strand, phase = columns[6:8]
    if not 1 <= start <= end:
        raise lines.error(f"the feature is {start}-{end}. GFF3 counts from 1, and the start may not exceed the end.")
    if strand not in ("+", "-", ".", "?") or phase not in ("0", "1", "2", "."):
        raise lines.error(f"strand and phase are {quote(strand)} and {quote(phase)}. Write + - or . and 0 1 2 or .")
    label = stranded(kind, strand)
    group = next((match[1] for pattern in _GROUPS if (match := pattern.search(attributes))), lines.number)
    digest = int.from_bytes(hashlib.blake2b(ascii((label, group)).encode(), digest_size=7).digest())
    found.add(sequence, start - 1, end, label, NO_PHASE if phase == "." else int(phase), digest, lines.number)


def _sequences(lines: Lines, first: str) -> Iterator[str | End]:
    def chunks() -> Iterator[str]:
        yield first + "\n" if first.startswith(">") else "\n"
        yield from lines.rest()

    return fasta.read(chunks(), lines.name, lines.number)


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write GFF3, with a feature for each span."""
    yield "##gff-version 3\n"
    number = 0
    for document in documents:
        sequence = _escaped(str(document.id))
        yield f"##sequence-region {sequence} 1 {document.length}\n" if document.length else f"# {sequence} is empty\n"
        for start, end, label, phase, score, *_ in document.found():
            kind, strand = info.types_and_strands[label]
            number += 1
            columns = _escaped(kind), start + 1, end, f"{score:.3f}", strand, phase if kind == CODING else "."
            yield "\t".join(map(str, (sequence, "longrnn", *columns, f"ID=longrnn_{number}\n")))


def _escaped(text: str) -> str:
    return escape(text, _UNESCAPED, errors="backslashreplace")
