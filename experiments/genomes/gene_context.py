"""What whole-sequence context is worth in tagging the fly's dev part, with the default model of `gene_training`."""

import argparse
from pathlib import Path

import longrnn
from experiments.genomes.gene_files import Gene, exon_and_gene_f1, files, read_genes, read_sequences
from experiments.genomes.gene_training import BPTT, UPDATE, trained
from experiments.measure import heading, row
from experiments.sources import FOLDER

WINDOWS = [(BPTT, 0), (BPTT, BPTT // 2), (UPDATE, 0), (UPDATE, UPDATE // 2)]
"""A window's length, and the margin that it also reads on each side."""


def tagged(model: longrnn.Model, name: str, bases: str, window: int, margin: int, run: Path) -> set[Gene]:
    """Tag windows by themselves. Each keeps the genes whose middle lies outside its margins."""
    firsts = range(0, len(bases), window)
    records = (f">{first}\n{bases[max(0, first - margin) : first + window + margin]}\n" for first in firsts)
    (fasta := run.with_suffix(".fa")).write_text("".join(records))
    model.tag_files(fasta, out := run.with_suffix(".gff3"))
    genes = set()
    for gene in read_genes(out):
        first = int(gene.sequence)
        exons = tuple((start + max(0, first - margin), end + max(0, first - margin)) for start, end in gene.exons)
        if first <= (exons[0][0] + exons[-1][1]) // 2 < first + window:
            genes.add(Gene(name, gene.strand, exons))
    return genes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    fasta, annotation = files(data, "fly", "dev")
    ((name, bases),) = read_sequences(fasta).items()
    model = trained(data, "fly", "defaults")
    heading("The fly's dev part", "Window", "Margin", "Exon F1", "Gene F1")
    for window, margin in (*WINDOWS, (len(bases), 0)):
        genes = tagged(model, name, bases, window, margin, FOLDER / "gene-context")
        row(f"{window:,}", f"{margin:,}", *(f"{f1:.1f}" for f1 in exon_and_gene_f1(genes, read_genes(annotation))))
