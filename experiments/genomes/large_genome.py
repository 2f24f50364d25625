"""The peak memory and scratch space of tagging a large genome, which is the fly's training part, repeated.

It needs Linux. Further flags, such as `--memory 1GiB`, go to `longrnn tag`.
"""

import argparse
import contextlib
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from experiments.genomes.gene_files import files, read_genes, read_sequences
from experiments.measure import command, heading, row

MILLION = 1_000_000
BLOCK_BYTES = 512


def scratch_bytes() -> int:
    """What the nameless files of this process's descendants take on disk."""
    total = 0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(OSError):  # a file or a process may end at any moment
            statuses = map(Path.stat, Path(f"/proc/{child.pid}/fd").iterdir())
            total += sum(status.st_blocks * BLOCK_BYTES for status in statuses if not status.st_nlink)
    return total


def write_genome(data: Path, lengths: list[int], fasta: Path) -> None:
    (bases,) = read_sequences(files(data, "fly", "train")[0]).values()
    with fasta.open("w") as file:
        for number, length in enumerate(lengths):
            record = (bases * (length // len(bases) + 1))[:length]
            file.write(f">chr{number}\n")
            file.writelines(record[at : at + 80] + "\n" for at in range(0, length, 80))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--records", type=int, nargs="+", default=[30, 30, 30, 30, 20], help="their lengths in Mb")
    flags, further = parser.parse_known_args()
    lengths = [MILLION * length for length in flags.records]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
        fasta = Path(folder, "genome.fa")
        out = fasta.with_suffix(".gff3")
        write_genome(flags.data, lengths, fasta)
        tagging = thread.submit(command, "tag", flags.model, fasta, "--out", out, *further)
        scratch = 0
        while not tagging.done():
            scratch = max(scratch, scratch_bytes())
            time.sleep(0.1)
        _, seconds, peak = tagging.result()
        heading("Tagging a genome", "Bases", "Genes", "Seconds", "Peak MiB", "Scratch bytes a base")
        bases = sum(lengths)
        row(f"{bases:,}", f"{len(read_genes(out)):,}", f"{seconds:.0f}", f"{peak:.0f}", f"{scratch / bases:.1f}")


if __name__ == "__main__":
    main()
