"""Spans without their content, as the lines of GFF3 and BED."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote as escape

from longrnn.files.parts import OutputInfo, Tagged

_UNESCAPED = ".:^*$@!+_?-|"


class Feature(NamedTuple):
    """How the spans of one label are written."""

    type: str
    direction: str = "."
    """+ or -, for a span that is read in one direction."""
    has_phase: bool = False


def write_gff3(
    documents: Iterable[Tagged], info: OutputInfo, features: Mapping[str, Feature] | None = None
) -> Iterator[str]:
    """Write GFF3, with a feature for each span. By default its type is its label."""
    features = features or {label: Feature(label) for label in info.labels}
    yield "##gff-version 3\n"
    number = 0
    for document in documents:
        sequence = gff3_escaped(str(document.id))
        yield gff3_region(sequence, document.length)
        for start, end, label, phase, score, *_ in document.found():
            kind, direction, has_phase = features[label]
            number += 1
            shown = str(phase) if has_phase else "."
            yield gff_line(sequence, gff3_escaped(kind), start, end, score, direction, shown, f"ID=longrnn_{number}")


def gff_line(
    sequence: str, kind: str, start: int, end: int, score: float, direction: str, phase: str, about: str
) -> str:
    """Write the range `[start, end)`, counted from 0, as a line of GFF3 or GTF whose attributes are `about`."""
    return f"{sequence}\tlongrnn\t{kind}\t{start + 1}\t{end}\t{score:.3f}\t{direction}\t{phase}\t{about}\n"


def gff3_region(sequence: str, length: int) -> str:
    """Write the line that gives a sequence's length."""
    return f"##sequence-region {sequence} 1 {length}\n" if length else f"# {sequence} is empty\n"


def gff3_escaped(text: str) -> str:
    """Escape a name for a column of GFF3."""
    return escape(text, _UNESCAPED, errors="backslashreplace")


def write_bed(
    documents: Iterable[Tagged], info: OutputInfo, features: Mapping[str, Feature] | None = None
) -> Iterator[str]:
    """Write BED6, with the type as the name, and the score out of 1,000. By default a span's type is its label."""
    features = features or {label: Feature(label) for label in info.labels}
    names = {label: re.sub(r"[\s%]", lambda match: escape(match[0]), each.type) for label, each in features.items()}
    for document in documents:
        sequence = bed_sequence(document)
        for start, end, label, _, score, *_ in document.found():
            yield f"{sequence}\t{start}\t{end}\t{names[label]}\t{round(1000 * score)}\t{features[label].direction}\n"


def bed_sequence(document: Tagged) -> str:
    """Give a document's id as BED's first column."""
    return re.sub(r"\s|^#", "_", str(document.id))
