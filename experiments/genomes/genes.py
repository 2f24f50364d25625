"""Genes of E. coli, from a model of other species, beside `prodigal`. S. aureus is the dev species.

`adapted` then trains a new model on the tuned one's own predictions for E. coli, as Prodigal trains on its input.
"""

import gzip
import subprocess
from pathlib import Path

from experiments.genomes.gene_files import read_genes
from experiments.jobs import arguments, train
from experiments.measure import command, heading, row
from experiments.sources import FOLDER

TRAIN = ("Bacillus", "Caulobacter", "Mycoplasma")
DEV = "Staphylococcus"
TEST = "Escherichia"


def files(data: Path, *species: str) -> list[Path]:
    """The sequences, and then their annotations."""
    folder = data / "genomes_bacteria"
    return [next(folder.glob(f"{name}*.{suffix}.gz")) for suffix in ("fa", "gff3") for name in species]


def show(name: str, minutes: str, out: Path, annotation: Path) -> None:
    found = read_genes(out)
    gold = read_genes(annotation)
    stops = {gene.stop_codon for gene in found} & {gene.stop_codon for gene in gold}
    row(name, minutes, len(found), len(found & gold), len(stops), len(gold))


if __name__ == "__main__":
    data, ways = arguments(("prodigal", "defaults", "tuned", "adapted"))
    fasta, gff = files(data, TEST)
    FOLDER.mkdir(parents=True, exist_ok=True)
    heading("E. coli", "", "Minutes", "Predicted", "Exact", "Right stop codon", "Published")
    for way in ways:
        out = FOLDER / f"genes-{way}.gff3"
        if way == "prodigal":
            subprocess.run(
                ["prodigal", "-q", "-f", "gff", "-o", out], input=gzip.decompress(fasta.read_bytes()), check=True
            )
            show("Prodigal", "", out, gff)
        elif way == "adapted":
            trained = train("genes", way, fasta, FOLDER / "genes-tuned.gff3")
            command("tag", trained.run, fasta, "--out", out)
            show(way, trained.minutes, out, gff)
        else:
            trained = train("genes", way, *files(data, *TRAIN), "--valid", *files(data, DEV), minutes=10)
            command("tag", trained.run, fasta, "--out", out)
            show(way, trained.minutes, out, gff)
