"""Genes with introns on an arm of the fly's second chromosome, beside Augustus. It needs `augustus` and `gffread`."""

import functools
import gzip
import resource
import subprocess
from collections.abc import Callable
from pathlib import Path

from experiments.genomes.gene_files import exon_and_gene_f1, read_genes
from experiments.jobs import arguments, train
from experiments.measure import command, heading, row
from experiments.sources import FOLDER

AUGUSTUS = ("--species=fly", "--UTR=off", "--sample=0", "--softmasking=0", "--stopCodonExcludedFromCDS=false")


def files(data: Path, part: str) -> list[Path]:
    """A part's sequence and annotation."""
    return [data / "genes_fly" / f"{part}.{suffix}.gz" for suffix in ("fa", "gff3")]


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


def show(name: str, minutes: str, out: Path, seconds: float) -> None:
    exon, gene = exon_and_gene_f1(read_genes(out), read_genes(gold))
    row(name, minutes, f"{exon:.1f}", f"{gene:.1f}", f"{seconds:.1f}", inner_stops(out, fasta))


if __name__ == "__main__":
    data, ways = arguments(("augustus", "defaults"))
    packed, gold = files(data, "test")
    FOLDER.mkdir(parents=True, exist_ok=True)
    (fasta := FOLDER / "fly-test.fa").write_bytes(gzip.decompress(packed.read_bytes()))
    heading("The fly's test part", "", "Minutes", "Exon F1", "Gene F1", "CPU seconds to tag", "Inner stops")
    for way in ways:
        out = FOLDER / f"fly-{way}.gff3"
        if way == "augustus":
            call = ["augustus", *AUGUSTUS, "--gff3=on", f"--outfile={out}", fasta]
            show("Augustus", "", out, cpu_seconds(functools.partial(subprocess.run, call, check=True)))
        else:
            trained = train("fly", way, *files(data, "train"), "--valid", *files(data, "dev"), minutes=10)
            tagging = ("tag", trained.run, fasta, "--out", out)
            command(*tagging)  # which fills the cache of compiled programs, as any earlier call would
            show(way, trained.minutes, out, cpu_seconds(functools.partial(command, *tagging)))
