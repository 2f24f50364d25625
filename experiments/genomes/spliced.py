"""Genes with introns, in the fly and the worm, beside Augustus. It needs `augustus` and `gffread`."""

import argparse
import functools
import gzip
import resource
import subprocess
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from experiments.genomes.gene_files import Gene, exon_and_gene_f1, files, read_genes
from experiments.jobs import by_seed, train
from experiments.measure import command, heading, row
from experiments.sources import FOLDER
from longrnn.genomes.finder import mistakes
from longrnn.genomes.finder.transcripts import Transcript

MODELS = {"fly": "fly", "worm": "caenorhabditis"}
"""Augustus's own model of each species."""
AUGUSTUS = ("--UTR=off", "--sample=0", "--softmasking=0", "--stopCodonExcludedFromCDS=false", "--gff3=on")


def cpu_seconds(work: Callable[[], object]) -> float:
    """The processor time of the commands that `work` runs."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def inner_stops(genes: Path, fasta: Path) -> str:
    """Have gffread translate the genes, and count the proteins with a stop inside."""
    proteins = genes.with_suffix(".faa")
    subprocess.run(["gffread", genes, "-g", fasta, "-y", proteins], check=True, stderr=subprocess.DEVNULL)
    records = [record.partition("\n")[2].replace("\n", "") for record in proteins.read_text().split(">")[1:]]
    return f"{sum('.' in protein[:-1] for protein in records)} of {len(records)}"


def kinds_of_mistakes(found: set[Gene], gold: set[Gene]) -> Counter[str]:
    """Count them as `longrnn eval` does, for genes on one sequence."""

    def on_strand(genes: set[Gene], strand: str) -> list[Transcript]:
        own = (gene.exons for gene in genes if gene.strand == strand)
        mirrored = (exons if strand == "+" else tuple((-end, -start) for start, end in exons[::-1]) for exons in own)
        return [
            Transcript(exons, exons[0][0], exons[-1][1], sum(end - start for start, end in exons), number, 0)
            for number, exons in enumerate(sorted(mirrored))
        ]

    return sum((mistakes.kinds_of(on_strand(gold, sign), on_strand(found, sign)) for sign in "+-"), Counter[str]())


def compare(data: Path, species: str, part: str, runs: list[Path]) -> None:
    """Tag a part with Augustus and with each run, and print the scores and the first run's mistakes."""
    packed, annotation = files(data, species, part)
    gold = read_genes(annotation)
    (fasta := FOLDER / f"{species}-{part}.fa").write_bytes(gzip.decompress(packed.read_bytes()))
    of_peer = FOLDER / f"{species}-{part}-augustus.gff3"
    call = ["augustus", f"--species={MODELS[species]}", *AUGUSTUS, f"--outfile={of_peer}", str(fasta)]
    peer_seconds = cpu_seconds(functools.partial(subprocess.run, call, check=True))
    ours = [FOLDER / f"{run.name}-{part}.gff3" for run in runs]
    # The first call fills the cache of compiled programs, as any earlier one would.
    command("tag", runs[0], fasta, "--out", ours[0])
    taggings = (
        functools.partial(command, "tag", run, fasta, "--out", out) for run, out in zip(runs, ours, strict=True)
    )
    contenders = {"longrnn": (ours, list(map(cpu_seconds, taggings))), "Augustus": ([of_peer], [peer_seconds])}
    heading(f"The {species}'s {part} part", "", "Exon F1", "Gene F1", "CPU seconds to tag", "Inner stops")
    for name, (outs, seconds) in contenders.items():
        exons, genes = zip(*(exon_and_gene_f1(read_genes(out), gold) for out in outs), strict=True)
        row(name, by_seed(exons), by_seed(genes), by_seed(seconds), inner_stops(outs[0], fasta))
    heading("Mistakes", "", *contenders)
    counts = [kinds_of_mistakes(read_genes(outs[0]), gold) for outs, _ in contenders.values()]
    for kind in mistakes.KINDS:
        row(kind, *(each[kind] for each in counts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--species", nargs="+", default=list(MODELS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--way", choices=("defaults", "hour"), default="defaults", help="the first has 10 minutes")
    parser.add_argument("--parts", nargs="*", default=["dev", "test"], help="to score; none only trains")
    flags = parser.parse_args()
    for species in flags.species:
        inputs = (*files(flags.data, species, "train"), "--valid", *files(flags.data, species, "dev"))
        runs = [train(species, flags.way, *inputs, seed=seed, minutes=10).run for seed in flags.seeds]
        for part in flags.parts:
            compare(flags.data, species, part, runs)
