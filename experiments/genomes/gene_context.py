"""What whole-sequence context is worth to the fly's gene finder, in training and in tagging. Scores are on dev.

Every model has the default network, and as many updates of about as many positions. For `--bptt full` the training
sequence is cut between genes, into contigs of about one update.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import longrnn
from experiments.genomes.fly import files
from experiments.genomes.gene_files import Gene, exon_and_gene_f1, read_genes, read_sequences
from experiments.jobs import arguments
from experiments.measure import heading, row
from experiments.sources import FOLDER
from longrnn import Document, Span

STEPS = 1200
BPTT = 2700
UPDATE = 8 * BPTT
TRAINING: dict[str, dict[str, Any]] = {
    "fragments": {"piece_length": BPTT, "lookahead": 0},
    "carried": {"piece_length": 4 * BPTT, "lookahead": 8},
    "full": {"bptt": "full", "batch_size": 1},
}
WINDOWS = [(BPTT, 0), (BPTT, BPTT // 2), (UPDATE, 0), (UPDATE, UPDATE // 2)]
"""A window's length, and the margin that it also reads on each side."""


def contigs(bases: str, genes: set[Gene]) -> Iterator[Document]:
    """Cut a sequence where no gene lies, as soon as a contig has `UPDATE` bases."""
    origin = 0
    while origin < len(bases):
        cut = min(origin + UPDATE, len(bases))
        while across := [gene.exons[-1][1] for gene in genes if gene.exons[0][0] < cut < gene.exons[-1][1]]:
            cut = min(max(across) + 100, len(bases))
        inside = enumerate(sorted(gene for gene in genes if origin <= gene.exons[0][0] < cut), 1)
        spans = [
            Span(start - origin, end - origin, f"CDS{gene.strand}", gene=number)
            for number, gene in inside
            for start, end in gene.exons
        ]
        yield Document(bases[origin:cut], spans)
        origin = cut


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
    data, ways = arguments(list(TRAINING))
    train, dev = (files(data, part) for part in ("train", "dev"))
    ((name, bases),) = read_sequences(dev[0]).items()
    (training_bases,) = read_sequences(train[0]).values()
    titles = (f"{window:,} + 2 x {margin:,}" for window, margin in WINDOWS)
    heading("Exon / gene F1 on dev", "Training", "Seed", *titles, "Stitched")
    for way, seed in itertools.product(ways, (0, 1)):
        source = contigs(training_bases, read_genes(train[1])) if way == "full" else train
        run = FOLDER / f"gene-context-{way}-{seed}"
        model = longrnn.train(
            source, run, task="genes", steps=STEPS, valid_fraction=0, seed=seed, quiet=True, **TRAINING[way]
        )
        found = (tagged(model, name, bases, *shape, run) for shape in (*WINDOWS, (len(bases), 0)))
        row(way, seed, *("{:.1f} / {:.1f}".format(*exon_and_gene_f1(genes, read_genes(dev[1]))) for genes in found))
