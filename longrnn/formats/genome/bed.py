"""BED, whose coordinates count from 0 and leave out the end. Each block of a BED12 line is a span."""

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote as escape
from urllib.parse import unquote

from longrnn.errors import quote
from longrnn.formats.genome.annotations import CODING, NO_PHASE, Annotations, stranded
from longrnn.formats.lines import Lines
from longrnn.formats.parts import OutputInfo, Tagged

UNNAMED = "feature"

_NOT_A_FEATURE = re.compile(r"#|(track|browser)( |$)|chr(om(osome)?)?\s+(chrom)?start\s|$", re.IGNORECASE)


def read(lines: Lines, types: Sequence[str] | None, *, names: bool) -> Annotations:
    """Read BED's features. The type is the name if `names` or `types` says so, or else the one type that is given."""
    found = Annotations(lines.name)
    types = types or ()
    usual = types[0] if len(types) == 1 else UNNAMED
    for line in lines:
        if _NOT_A_FEATURE.match(line := line.strip()):
            continue
        columns = [column.strip() for column in line.split("\t")] if "\t" in line else line.split()
        if len(columns) < 3:
            raise lines.error(f"{quote(line)} has {len(columns)} columns. BED has a sequence, a start and an end.")
        start = lines.count(columns[1], "start")
        end = lines.count(columns[2], "end")
        name, _, strand = [*columns[3:6], ".", ".", "."][:3]
        if end <= start:
            raise lines.error(
                f"the feature {start}-{end} holds no base. The end is exclusive, and must be above the start."
            )
        if strand not in ("+", "-", ".", ""):
            raise lines.error(f"the strand, in column 6, is {quote(strand)}. It must be + or - or a full stop.")
        if names and name in (".", ""):
            raise lines.error("the feature has no name, which --bed-names takes as its label. Give it one.")
        kind = unquote(name) if names or unquote(name) in types else usual
        for block in _blocks(lines, columns, start, end, kind):
            found.add(columns[0], *block, stranded(kind, strand), NO_PHASE, lines.number, lines.number)
    return found


def _blocks(lines: Lines, columns: list[str], start: int, end: int, kind: str) -> list[tuple[int, int]]:
    """The ranges of a line's blocks. Of a coding feature, only the thick part counts."""
    blocks = [(start, end)]
    if len(columns) >= 12:
        count = lines.count(columns[9], "number of blocks")
        sizes, offsets = (
            [lines.count(value, what) for value in column.strip('"').rstrip(",").split(",")]
            for column, what in ((columns[10], "size of a block"), (columns[11], "start of a block"))
        )
        blocks = [(start + offset, start + offset + size) for offset, size in zip(offsets, sizes, strict=False)]
        if not count == len(sizes) == len(offsets) or max(stop for _, stop in blocks) > end:
            raise lines.error(
                f"the {count} blocks do not fit {start}-{end}. List that many sizes, and starts counted from {start}."
            )
    if kind == CODING and len(columns) >= 8:
        start = lines.count(columns[6], "thick start")
        end = lines.count(columns[7], "thick end")
    return [(max(a, start), min(b, end)) for a, b in blocks if max(a, start) < min(b, end)]


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write BED6, with the type as the name, and the score out of 1,000."""
    columns = {
        label: (re.sub(r"[\s%]", lambda match: escape(match[0]), kind), strand)
        for label, (kind, strand) in info.types_and_strands.items()
    }
    for document in documents:
        sequence = re.sub(r"\s|^#", "_", str(document.id))
        for start, end, label, _, score, *_ in document.found():
            name, strand = columns[label]
            yield f"{sequence}\t{start}\t{end}\t{name}\t{round(1000 * score)}\t{strand}\n"
