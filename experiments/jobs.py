"""What the scripts for real data share. docs/results.md says where each data set comes from.

Each runs as `python -m experiments.FIELD.NAME DATA [defaults] [tuned]`. `defaults` trains for some minutes with no
settings, and `tuned` with experiments/configs/NAME.toml, which was chosen on dev data. Run folders are kept,
and resume.
"""

import argparse
import hashlib
import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from experiments.measure import command, metrics
from experiments.sources import FOLDER

CONFIGS = Path(__file__).parent / "configs"


class Trained(NamedTuple):
    run: Path
    peak: float
    """MiB."""

    @property
    def minutes(self) -> str:
        return f"{metrics(self.run)[-1]['seconds'] / 60:.1f}"

    def scores(self, *data: object) -> dict[str, Any]:
        return json.loads(command("eval", self.run, *data, "--json").out)


def arguments(ways: Sequence[str] = ("defaults", "tuned")) -> tuple[Path, Sequence[str]]:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="the folder that holds the data sets' folders")
    parser.add_argument("ways", nargs="*", help=f"any of {', '.join(ways)}; by default all")
    given = parser.parse_args()
    if unknown := set(given.ways) - set(ways):
        parser.error(f"there is no way {min(unknown)}")
    return given.data, given.ways or ways


def train(job: str, way: str, *flags: object, seed: int = 0, minutes: float = 4) -> Trained:
    config = CONFIGS / f"{job}{'' if way == 'tuned' else f'-{way}'}.toml"
    settings = ("--minutes", minutes) if way == "defaults" else ("--config", config)
    run = FOLDER / f"{job}-{way}-{seed}"
    return Trained(run, command("train", *flags, "--out", run, "--seed", seed, *settings).peak)


def by_seed(values: Sequence[float], spec: str = ".1f") -> str:
    """Give the mean, and then each seed's value."""
    return f"{statistics.mean(values):{spec}} ({', '.join(format(value, spec) for value in values)})"


def write_pairs(name: str, targets: Mapping[str, list[str]], *, dev: float, test: float) -> dict[str, Path]:
    """The files `train` and `dev` of pairs, and the test's `sources`. A hash of the source decides where it goes."""
    lines: dict[str, list[str]] = {"train": [], "dev": [], "sources": []}
    for source, own in targets.items():
        share = int.from_bytes(hashlib.sha256(source.encode()).digest()[:4]) / 2**32
        part = "sources" if share < test else "dev" if share < test + dev else "train"
        lines[part] += [f"{source}\n"] if part == "sources" else [f"{source}\t{target}\n" for target in own]
    FOLDER.mkdir(parents=True, exist_ok=True)
    files = {part: FOLDER / f"{name}-{part}.txt" for part in lines}
    for part, path in files.items():
        path.write_text("".join(lines[part]), encoding="utf-8")
    return files


def treebank(job: str, way: str, training: Path, dev: Path, test: Path) -> tuple[Trained, Any]:
    """With the official UD scorer's scores."""
    from udtools import udeval

    trained = train(job, way, training, "--valid", dev)
    command("tag", trained.run, test, "--out", out := trained.run.with_suffix(".conllu"))
    return trained, udeval.evaluate(*map(udeval.load_conllu_file, (test, out)))
