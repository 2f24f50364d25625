"""Genes as GFF3 files have them, read and scored apart from longrnn, so that every contender is judged alike."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from xopen import xopen


class Gene(NamedTuple):
    """A transcript's coding exons `(start, end)`, from left to right."""

    sequence: str
    strand: str
    exons: tuple[tuple[int, int], ...]

    @property
    def stop_codon(self) -> tuple[str, str, int]:
        """Where it ends."""
        return self.sequence, self.strand, self.exons[-1][1] if self.strand == "+" else self.exons[0][0]


def read_genes(path: Path) -> set[Gene]:
    """Group a file's CDS lines by their parent, or else by their id."""
    exons: dict[tuple[str, str, str], list[tuple[int, int]]] = {}
    with xopen(path, "rt") as file:
        for row in (line.rstrip("\n").split("\t") for line in file):
            if row[2:3] == ["CDS"] and (name := re.search("Parent=[^;]+", row[8]) or re.search("ID=[^;]+", row[8])):
                exons.setdefault((row[0], row[6], name[0]), []).append((int(row[3]) - 1, int(row[4])))
    return {Gene(sequence, strand, tuple(sorted(own))) for (sequence, strand, _), own in exons.items()}


def read_sequences(path: Path) -> dict[str, str]:
    """Read a FASTA file's records by their ids."""
    with xopen(path, "rt") as file:
        records = (record.partition("\n") for record in file.read().split(">")[1:])
        return {header.split()[0]: bases.replace("\n", "") for header, _, bases in records}


def exon_and_gene_f1(found: set[Gene], gold: set[Gene]) -> tuple[float, float]:
    """Give the F1 of exact exons and of exact genes, in percent."""
    return _f1(_exons(found), _exons(gold)), _f1(set(found), set(gold))


def _exons(genes: Iterable[Gene]) -> set[object]:
    return {(gene.sequence, gene.strand, exon) for gene in genes for exon in gene.exons}


def _f1(found: set[object], gold: set[object]) -> float:
    return 200 * len(found & gold) / (len(found) + len(gold))


def files(data: Path, species: str, part: str) -> list[Path]:
    """Give the sequence and the annotation of a part of the fly's or the worm's data."""
    return [data / f"genes_{species}" / f"{part}.{suffix}.gz" for suffix in ("fa", "gff3")]
