"""Sequence files paired with annotation files, in the order given."""

import logging
from collections.abc import Iterator

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.files.input_file import File
from longrnn.files.lines import unix_newlines
from longrnn.files.parts import End, Opening, Part
from longrnn.genomes import FASTA, THREE_LINE
from longrnn.genomes.formats import bed, fasta, gff, three_line
from longrnn.genomes.formats.annotations import Annotations

log = logging.getLogger(__name__)


def read_paired(files: list[File], reading: Reading) -> Iterator[Part]:
    """Read sequences with their features, from all the FASTA, GFF3, GTF and BED files of the data."""
    sequences = [file for file in files if file.format in (FASTA, THREE_LINE)]
    annotations = [file for file in files if file.format not in (FASTA, THREE_LINE)]
    with_labels = [file for file in sequences if file.format == THREE_LINE]
    for file in with_labels:
        if annotations:
            log.warning(f"{file.name} has lines of labels, which are left out in favour of the annotation files.")
        else:
            sequences.remove(file)
            yield Opening(file.name, file.format)
            yield from three_line.read(file, labelled=True)
    if len(sequences) > len(annotations):
        raise _unpaired(f"{sequences[len(annotations)].name} has no annotations")
    each_has_one = len(sequences) == len(annotations)
    for file in annotations:
        found, own = _annotations(file, reading)
        source = file
        if each_has_one or own is None:
            if not sequences:
                raise _unpaired(f"{file.name} has no sequences")
            source = sequences.pop(0)
            own = _sequences(source)
        yield Opening(file.name, FASTA)
        yield from found.label(own, source.name)
    if sequences:
        raise _unpaired(f"{sequences[0].name} has no annotations, since the GFF3 files hold their own sequences")


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read one file's sequences, if it has any. Labels come only from `read_paired`."""
    if file.format == THREE_LINE:
        yield from _sequences(file)
        return
    own = _sequences(file) if file.format.name == "fasta" else None
    if file.format.name in ("gff3", "gtf"):
        _, own = gff.read(file.lines(), reading, labelled=False)
    if own is None:
        log.warning(f"{file.name} holds annotations and no sequence, so there is nothing in it to tag.")
        return
    yield Opening(file.name, FASTA)
    yield from own


def _sequences(file: File) -> Iterator[str | End]:
    if file.format == THREE_LINE:
        return (part for part in three_line.read(file, labelled=False) if isinstance(part, str | End))
    return fasta.read(unix_newlines(file.text()), file.name)


def _annotations(file: File, reading: Reading) -> tuple[Annotations, Iterator[str | End] | None]:
    if file.format.name == "bed":
        return bed.read(file.lines(), reading), None
    return gff.read(file.lines(), reading)


def _unpaired(problem: str) -> LongRNNError:
    return LongRNNError(f"{problem}. Give a GFF3 or BED file for each FASTA file: they are paired in the order given.")
