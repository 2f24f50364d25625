"""The default settings against a plain PyTorch BiLSTM, on twelve jobs and on a tenth of each.

Both get the same files, the same time and the cores that this process may use, and keep the model that is best on dev.
Results are kept, so that the script can be stopped, or run in parts with --jobs.
"""

import argparse
import json
import os
import statistics
from pathlib import Path

from experiments.jobs import by_seed
from experiments.measure import command, heading, row
from experiments.sources import FOLDER
from experiments.text.text_jobs import KEPT_OUT, Job, jobs

RESULTS = FOLDER / "defaults"


def ours(job: Job, seed: int, minutes: float) -> dict[str, float]:
    run = RESULTS / f"{job.name}-{seed}-{minutes:g}"
    flags = [text for name, value in job.settings.items() for text in ("--" + name.replace("_", "-"), value)]
    command("train", job.train, "--valid", job.dev, "--out", run, "--seed", seed, "--minutes", minutes, *flags)
    dev = json.loads((run / "model" / "model.json").read_text())["training"]
    test = json.loads(command("eval", run, job.test, "--json").out)
    if is_language(job):
        return {"dev": dev["loss"], "test": test["loss"]}
    return {"dev": 100 * dev["f1"], "test": 100 * test["f1"]}


def plain(job: Job, seed: int, minutes: float) -> dict[str, float]:
    import torch

    from experiments.text import plain_bilstm

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    return plain_bilstm.train(job, seed, minutes)._asdict()


CONTENDERS = {"longrnn": ours, "PyTorch": plain}


def is_language(job: Job) -> bool:
    return job.settings.get("task") == "lm"


def score(contender: str, job: Job, seed: int, minutes: float, part: str) -> float:
    path = RESULTS / f"{job.name}-{seed}-{contender}-{minutes:g}.json"
    if not path.exists():
        path.write_text(json.dumps(CONTENDERS[contender](job, seed, minutes)))
    return json.loads(path.read_text())[part]


def compare(job: Job, given: argparse.Namespace) -> None:
    minutes = given.minutes
    spec = ".3f" if is_language(job) else ".2f"
    scores = [[score(name, job, seed, minutes, given.part) for seed in range(given.seeds)] for name in given.contenders]
    lead = statistics.mean(scores[0]) - statistics.mean(scores[-1])
    row(job.name, *(by_seed(each, spec) for each in scores), format(-lead if is_language(job) else lead, "+" + spec))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets' folders")
    parser.add_argument("--jobs", nargs="+", help="by default all")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--sizes", nargs="+", choices=("whole", "tenth"), default=["whole", "tenth"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--part", choices=("dev", "test"), default="test", help="choose by dev")
    given = parser.parse_args()
    RESULTS.mkdir(parents=True, exist_ok=True)
    every = jobs(given.data)
    for title, kept_out in (("Jobs that the defaults were chosen on", False), ("Jobs that were kept out", True)):
        heading(f"{title}, {given.part}: span F1, or nats a character", "Job", *given.contenders, "Lead")
        for name in given.jobs or every:
            if (name in KEPT_OUT) == kept_out:
                for size in given.sizes:
                    compare(every[name] if size == "whole" else every[name].tenth(), given)
