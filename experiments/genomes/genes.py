"""Genes of E. coli, from a model of other species, beside `prodigal`. S. aureus is the dev species."""

import argparse
import gzip
import subprocess
import time
from pathlib import Path

from experiments.genomes.gene_files import read_genes
from experiments.jobs import by_seed, train
from experiments.measure import command, heading, row

TRAIN = ("Bacillus", "Caulobacter", "Mycoplasma")
DEV = "Staphylococcus"
TEST = "Escherichia"
MINUTES = 3
"""Dev has stopped improving by then."""


def files(data: Path, *species: str) -> list[Path]:
    """The sequences, and then their annotations."""
    folder = data / "genomes_bacteria"
    return [next(folder.glob(f"{name}*.{suffix}.gz")) for suffix in ("fa", "gff3") for name in species]


def counts(out: Path, annotation: Path) -> tuple[int, int, int]:
    """Count the genes that were predicted, those that are exact, and those with the right stop codon."""
    found = read_genes(out)
    gold = read_genes(annotation)
    stops = {gene.stop_codon for gene in found} & {gene.stop_codon for gene in gold}
    return len(found), len(found & gold), len(stops)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags = parser.parse_args()
    fasta, gff = files(flags.data, TEST)
    inputs = (*files(flags.data, *TRAIN), "--valid", *files(flags.data, DEV))
    runs = [train("genes", "defaults", *inputs, seed=seed, minutes=MINUTES).run for seed in flags.seeds]
    heading("E. coli", "", "Predicted", "Exact", "Right stop codon", "Seconds to tag")
    for name, further in (("Defaults", ()), ("Adapted", ("--adapt",))):
        results = []
        for run in runs:
            seconds = command("tag", run, fasta, "--out", out := run.with_suffix(".gff3"), *further).seconds
            results.append((*counts(out, gff), seconds))
        row(name, *(by_seed(column, ",.0f") for column in zip(*results, strict=True)))
    out = runs[0].with_suffix(".prodigal.gff3")
    started = time.perf_counter()
    subprocess.run(["prodigal", "-q", "-f", "gff", "-o", out], input=gzip.decompress(fasta.read_bytes()), check=True)
    row("Prodigal", *counts(out, gff), f"{time.perf_counter() - started:.0f}")
