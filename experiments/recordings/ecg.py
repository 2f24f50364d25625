"""The waves of LUDB's lead II, beside neurokit2; and the same ECGs at 4 kHz, and with gaps and glitches.

Onsets and offsets are scored here, apart from longrnn, in the stretch of each record that has labels.
"""

import csv
import gzip
import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.jobs import arguments, by_seed, train
from experiments.measure import command, heading, row
from experiments.sources import FOLDER

RATE = 500
TOLERANCE = 75
WAVES = ("P", "QRS", "T")
GAP = 25


class Record(NamedTuple):
    values: np.ndarray
    labels: np.ndarray


Records = dict[str, Record]
Edges = dict[tuple[str, str, int], list[int]]
"""The rows at which waves begin (0) or end (1), by record, wave and side."""


def read(path: Path) -> Records:
    with gzip.open(path, "rt") as file:
        records = {}
        for name, rows in itertools.groupby(csv.DictReader(file), lambda each: each["doc"]):
            values, labels = zip(*((float(each["ii"]), each["label"]) for each in rows), strict=True)
            records[name] = Record(np.array(values), np.array(labels))
        return records


def faster(records: Records, random: np.random.Generator) -> Records:
    """Interpolate to 4 kHz."""
    return {
        name: Record(np.interp(np.arange(8 * len(values)) / 8, np.arange(len(values)), values), labels.repeat(8))
        for name, (values, labels) in records.items()
    }


def damaged(records: Records, random: np.random.Generator) -> Records:
    """Leave out 5% of the rows in runs of 50 ms, and put 999999 in ten cells."""
    copies = {name: Record(values.copy(), labels) for name, (values, labels) in records.items()}
    for values, _ in copies.values():
        for run in random.choice(len(values) // GAP, len(values) // GAP // 20, replace=False):
            values[run * GAP : (run + 1) * GAP] = np.nan
    for name in random.choice(list(copies), 10):
        copies[name].values[random.integers(len(copies[name].values))] = 999999
    return copies


def written(records: Records, path: Path) -> Path:
    with path.open("w") as file:
        file.write("doc,ii,label\n")
        for name, (values, labels) in records.items():
            cells = ("" if np.isnan(value) else f"{value:.6g}" for value in values.tolist())
            file.writelines(f"{name},{cell},{label}\n" for cell, label in zip(cells, labels.tolist(), strict=True))
    return path


def gold_edges(records: Records) -> Edges:
    return {
        (name, wave, side): np.flatnonzero(np.diff(np.r_[0, record.labels == wave, 0]) == change).tolist()
        for name, record in records.items()
        for wave in WAVES
        for side, change in enumerate((1, -1))
    }


def interval_edges(path: Path) -> Edges:
    edges: Edges = {}
    with path.open() as file:
        for each in csv.DictReader(file):
            for side, column in enumerate(("start", "end")):
                edges.setdefault((each["document"], each["label"], side), []).append(int(each[column]))
    return edges


def neurokit_edges(records: Records, method: str) -> Edges:
    """A record on which it fails gets no entry."""
    import neurokit2

    edges: Edges = {}
    for name, record in records.items():
        with warnings.catch_warnings(action="ignore"):
            clean = neurokit2.ecg_clean(record.values, RATE)
            _, peaks = neurokit2.ecg_peaks(clean, RATE)
            try:
                _, found = neurokit2.ecg_delineate(clean, peaks["ECG_R_Peaks"], RATE, method=method)
            except (ValueError, IndexError, ZeroDivisionError):
                continue
        for (wave, letter), (side, kind) in itertools.product(
            zip(WAVES, "PRT", strict=True), enumerate(("Onsets", "Offsets"))
        ):
            edges[name, wave, side] = sorted(int(at) for at in found[f"ECG_{letter}_{kind}"] if not np.isnan(at))
    return edges


def edge_f1(found: Edges, records: Records, wave: str) -> float:
    """Match edges one to one. One that matches none is false only if it lies in the stretch that has labels."""
    right = 0
    wrong = 0
    for (name, own, side), gold in gold_edges(records).items():
        if own == wave:
            unmatched = list(found.get((name, wave, side), ()))
            for edge in gold:
                nearest = min(unmatched, key=lambda at: abs(at - edge), default=None)
                if nearest is not None and abs(nearest - edge) <= TOLERANCE:
                    unmatched.remove(nearest)
                    right += 1
                else:
                    wrong += 1
            labelled = np.flatnonzero(records[name].labels != "")
            wrong += sum(labelled[0] <= at <= labelled[-1] for at in unmatched)
    return 200 * right / (2 * right + wrong)


VARIANTS: dict[str, Callable[[Records, np.random.Generator], Records]] = {
    "clean": lambda records, _: records,
    "4kHz": faster,
    "damaged": damaged,
}

if __name__ == "__main__":
    data, ways = arguments(("neurokit2", *VARIANTS))
    parts = {part: read(data / "ecg_ludb" / f"{part}.csv.gz") for part in ("train", "dev", "test")}
    test = parts["test"]
    FOLDER.mkdir(parents=True, exist_ok=True)
    heading("LUDB's test records, as the mean and by seed", "", "Macro F1 by row", *(f"{w} edges, F1" for w in WAVES))
    for way in ways:
        if way == "neurokit2":
            for method in ("dwt", "prominence"):
                edges = neurokit_edges(test, method)
                done = {name: test[name] for name, _, _ in edges}
                title = f"neurokit2, {method}, on the {len(done)} records that it finishes"
                row(title, "", *(f"{edge_f1(edges, done, wave):.1f}" for wave in WAVES))
            continue
        random = np.random.default_rng(0)
        files = [written(VARIANTS[way](each, random), FOLDER / f"ecg-{way}-{part}.csv") for part, each in parts.items()]
        flags = (files[0], "--valid", files[1], "--document-column", "doc")
        runs = [train(f"ecg-{way}", "defaults", *flags, seed=seed, minutes=1) for seed in range(3)]
        cells = [by_seed([100 * run.scores(files[2])["position_macro_f1"] for run in runs])]
        if way != "4kHz":
            for run in runs:
                command("tag", run.run, files[2], "--to", "intervals", "--out", run.run.with_suffix(".csv"))
            found = [interval_edges(run.run.with_suffix(".csv")) for run in runs]
            cells += [by_seed([edge_f1(edges, test, wave) for edges in found]) for wave in WAVES]
        row(way, *cells)
