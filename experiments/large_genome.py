"""The peak memory of tagging 140 Mb in records of up to 30 Mb: `large_genome.py DATA MODEL`.

The genome is the fly's training part, repeated.
"""

import sys
import tempfile
from pathlib import Path

from fly import files
from gene_files import read_genes, read_sequences
from measure import command, heading, row

RECORDS = [30_000_000] * 4 + [20_000_000]

if __name__ == "__main__":
    (bases,) = read_sequences(files(Path(sys.argv[1]), "train")[0]).values()
    with tempfile.TemporaryDirectory() as folder:
        fasta = Path(folder, "genome.fa")
        with fasta.open("w") as file:
            for number, length in enumerate(RECORDS):
                record = (bases * 2)[:length]
                file.write(f">chr{number}\n")
                file.writelines(record[at : at + 80] + "\n" for at in range(0, length, 80))
        del bases, record  # a child's peak starts from its parent's size
        finished = command("tag", sys.argv[2], fasta, "--out", out := fasta.with_suffix(".gff3"))
        heading("Tagging a genome", "Bases", "Genes", "Seconds", "Peak MiB")
        row(f"{sum(RECORDS):,}", f"{len(read_genes(out)):,}", f"{finished.seconds:.0f}", f"{finished.peak:.0f}")
