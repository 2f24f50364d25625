"""The formats of sequences and their annotations, as a file's first lines show them."""

import re

from longrnn.errors import LongRNNError
from longrnn.files.head import Evidence, Head, Recognition
from longrnn.genomes.formats import three_line

_FASTA = re.compile(r"\s*>[^\r\n]*[\r\n]+[ACGTUNRYKMSWBDHVacgtunrykmswbdhv]{4,}(?:[\r\n]|$)")
_GENBANK = re.compile(r"\s*LOCUS +\S+.* [0-9]+ bp\b")
_GFF = re.compile(r"([^\t]+\t){3}\d+\t\d+\t[^\t]+\t[-+.?]\t[012.](\t.*)?")
_BED = re.compile(r"(track|browser) .*|[^\s]+\t\d+\t\d+(\t.*)?")
_HEADER = re.compile(r"\s*+(?:;[^\r\n]*+\s*+)*+>")


def recognise(head: Head) -> Recognition | None:
    """Tell FASTA, with or without lines of labels, GenBank, GFF3 and BED."""
    if head.named in (None, "fasta") and _HEADER.match(head.text):
        likeness = three_line.likeness(head.read_on())
        if likeness == "labels":
            return Recognition("three-line", Evidence.OVERRULING)
        if likeness == "doubtful" and (head.named or _FASTA.match(head.text)):
            raise LongRNNError(
                f"{head.name}: the last line of each record may be labels, or more of the sequence. If it is labels, "
                "pass --format three-line. If not, put each sequence on one line, or pass --format fasta."
            )
    if _FASTA.match(head.text):
        return Recognition("fasta", Evidence.CLEAR)
    if _GENBANK.match(head.text):
        return Recognition("genbank", Evidence.CLEAR)
    if head.text.lstrip().startswith("##gff-version") or _GFF.fullmatch(head.first_line):
        return Recognition("gff3", Evidence.CLEAR)
    return Recognition("bed", Evidence.WEAK) if head.labelled and _BED.fullmatch(head.first_line) else None
