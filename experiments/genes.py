"""Coding sequences in E. coli, from a model of other species. S. aureus is the dev species."""

import gzip
from pathlib import Path
from typing import NamedTuple

from jobs import arguments, train
from measure import command, heading, row

TRAIN, DEV, TEST = ("Bacillus", "Caulobacter", "Mycoplasma"), "Staphylococcus", "Escherichia"


class Gene(NamedTuple):
    sequence: str
    start: int
    end: int
    strand: str

    @property
    def stop_codon(self) -> tuple[str, int, str]:
        return self.sequence, self.end if self.strand == "+" else self.start, self.strand


def files(data: Path, *species: str) -> list[Path]:
    """The sequences, and then their annotations."""
    folder = data / "genomes_bacteria"
    return [next(folder.glob(f"{name}*.{suffix}.gz")) for suffix in ("fa", "gff3") for name in species]


def genes(path: Path) -> set[Gene]:
    """Read apart from longrnn, so that genes which overlap keep their published ends."""
    with gzip.open(path, "rt") as file:
        rows = [line.split("\t") for line in file if not line.startswith("#")]
    return {Gene(r[0], int(r[3]) - 1, int(r[4]), r[6]) for r in rows if r[2:3] == ["CDS"]}


if __name__ == "__main__":
    data, ways = arguments()
    fasta, gff = files(data, TEST)
    heading("E. coli", "Settings", "Minutes", "Accuracy by base", "Predicted", "Exact", "Right stop codon", "Published")
    for way in ways:
        species = TRAIN[:2] if way == "tuned" else TRAIN  # Mycoplasma reads the stop codon TGA as tryptophan
        trained = train("genes", way, *files(data, *species), "--valid", *files(data, DEV))
        command("tag", trained.run, fasta, "--out", out := trained.run.with_suffix(".gff3.gz"))
        found, gold = genes(out), genes(gff)
        stops = {gene.stop_codon for gene in found} & {gene.stop_codon for gene in gold}
        accuracy = f"{100 * trained.scores(fasta, gff)['accuracy']:.1f}"
        row(way, trained.minutes, accuracy, len(found), len(found & gold), len(stops), len(gold))
