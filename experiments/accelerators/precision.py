"""Does `--dtype mixed` learn what float32 does? The same runs in both, scored on dev."""

import argparse
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import longrnn
from experiments.jobs import by_seed
from experiments.measure import heading, metrics, row

DTYPES = ("float32", "mixed")


class Job(NamedTuple):
    train: list[str]
    valid: list[str]
    """Files in the data folder. Without any, a part of the training data is held out."""
    score: str
    settings: dict[str, Any]


JOBS = {
    "English tokens and sentences": Job(
        ["ud_english_ewt/en_ewt-ud-train.conllu.gz"], ["ud_english_ewt/en_ewt-ud-dev.conllu"], "macro_f1", {}
    ),
    "Shakespeare": Job(["tinyshakespeare/input.txt"], [], "loss", {"task": "lm"}),
    "The fly's genes": Job(
        ["genes_fly/train.fa.gz", "genes_fly/train.gff3.gz"],
        ["genes_fly/dev.fa.gz", "genes_fly/dev.gff3.gz"],
        "exon_f1",
        {"task": "genes"},
    ),
}


def scores(job: Job, dtype: str, data: Path, steps: int, seeds: int) -> list[float]:
    """Give each seed's score after its last update."""
    train: Any
    valid: Any
    train, valid = ([data / name for name in names] for names in (job.train, job.valid))
    settings: dict[str, Any] = job.settings | {"dtype": dtype, "steps": steps, "eval_every": steps, "quiet": True}
    found = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as run:
            longrnn.train(train, run, valid=valid or None, seed=seed, **settings)
            found.append(metrics(Path(run))[-1][f"valid_{job.score}"])
    return found


def main(data: Path, steps: int, seeds: int, processes: int) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several processes share the card
    heading(f"After {steps:,} updates with the defaults", "Job", "Score on dev", *DTYPES)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        runs = {
            name: [pool.submit(scores, job, dtype, data, steps, seeds) for dtype in DTYPES]
            for name, job in JOBS.items()
        }
        for name, both in runs.items():
            row(name, JOBS[name].score, *(by_seed(each.result(), ".4f") for each in both))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/results.md describes")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--processes", type=int, default=6)
    main(**vars(parser.parse_args()))
