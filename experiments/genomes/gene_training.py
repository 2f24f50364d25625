"""Other ways to train the gene finder than its defaults, on the fly and the worm. Scores are on dev.

Every model reads as many positions. For `--bptt full` the training sequences are cut between genes, into contigs of
about one update. With `both species`, the other one's training part is added, as far as the fly's is long.
"""

import argparse
import bisect
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import longrnn
from experiments.genomes.gene_files import Gene, files, read_genes, read_sequences
from experiments.measure import heading, row
from experiments.sources import FOLDER
from longrnn import Document, Span

SPECIES = ("fly", "worm")
STEPS = 2500
BPTT = 2700
UPDATE = 8 * BPTT
ADDED_BASES = 15_000_000
SMALL_NETWORK = {"layers": 1, "hidden_size": 48, "embed_size": 32, "dropout": 0.1}
"""The fly's defaults, from which the worm starts too."""
WAYS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "short memory": {"forget_bias": 1.0},
    "fragments": {"piece_length": BPTT, "lookahead": 0},
    "longer": {"bptt": 4 * BPTT, "piece_length": 4 * BPTT, "lookahead": 0, "batch_size": 2},
    "full": {"bptt": "full", "batch_size": 1},
    "mingru": {"cell": "mingru"},
    "larger": {"layers": 2, "hidden_size": 64, "embed_size": 48},
    "both species": {},
}


def contigs(paths: list[Path], length: int) -> Iterator[Document]:
    """Cut the sequences where no gene lies, as soon as a contig has so many bases."""
    fasta, annotation = paths
    everywhere = read_genes(annotation)
    for name, bases in read_sequences(fasta).items():
        genes = sorted((gene for gene in everywhere if gene.sequence == name), key=lambda gene: gene.exons)
        starts = [gene.exons[0][0] for gene in genes]
        reaches = [0, *itertools.accumulate((gene.exons[-1][1] for gene in genes), max)]
        origin = 0
        while origin < len(bases):
            cut = origin + length
            while (reach := reaches[bisect.bisect_left(starts, cut)]) > cut:
                cut = reach + 100
            inside = genes[bisect.bisect_left(starts, origin) : bisect.bisect_left(starts, cut)]
            yield Document(bases[origin:cut], _spans(inside, origin))
            origin = cut


def _spans(genes: list[Gene], origin: int) -> list[Span]:
    return [
        Span(start - origin, end - origin, f"CDS{gene.strand}", gene=number)
        for number, gene in enumerate(genes, 1)
        for start, end in gene.exons
    ]


def trained(data: Path, species: str, way: str) -> longrnn.Model:
    """Train one model, or load it if that has been done."""
    source: Any = files(data, species, "train")
    if way == "full":
        source = contigs(source, UPDATE)
    elif way == "both species":
        (other,) = set(SPECIES) - {species}
        added = itertools.islice(contigs(files(data, other, "train"), ADDED_BASES // 15), 15)
        source = itertools.chain(contigs(source, ADDED_BASES), added)
    settings: dict[str, Any] = {"steps": STEPS, "eval_every": STEPS, "valid_fraction": 0} | SMALL_NETWORK | WAYS[way]
    return longrnn.train(source, FOLDER / f"genes-{species}-{way}", task="genes", quiet=True, **settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--species", nargs="+", default=SPECIES)
    parser.add_argument("--ways", nargs="+", default=list(WAYS))
    flags = parser.parse_args()
    heading("F1 on dev", "Species", "Training", "Exon F1", "Gene F1", "Introns of 1,000 or more, found", "Seconds")
    for species, way in itertools.product(flags.species, flags.ways):
        model = trained(flags.data, species, way)
        scores = model.evaluate(files(flags.data, species, "dev"))
        long = [scores["parts"].get(name, {}) for name in ("introns under 10,000", "longer introns")]
        found = " of ".join(str(sum(each.get(key, 0) for each in long)) for key in ("right", "gold"))
        f1 = (f"{100 * scores[name]:.1f}" for name in ("exon_f1", "gene_f1"))
        row(species, way, *f1, found, f"{model.history[-1]['seconds']:.0f}")
