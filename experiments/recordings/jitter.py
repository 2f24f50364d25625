"""What the jitter is worth on three kinds of recording. Scores are macro F1 by row, on dev data."""

from pathlib import Path
from typing import Any

import longrnn
from experiments.jobs import arguments, by_seed
from experiments.measure import heading, row
from experiments.sources import FOLDER

JITTERS = (0, 1, "drift")


def in_parts(folder: Path, steps: int) -> dict[str, Any]:
    return {"data": folder / "train.csv.gz", "valid": folder / "dev.csv.gz", "document_column": "doc", "steps": steps}


if __name__ == "__main__":
    data, ways = arguments(("occupancy", "ecg", "apnea"))
    rooms = {"data": data / "occupancy" / "datatraining.txt", "label_column": "Occupancy", "valid_fraction": 0.2}
    jobs: dict[str, tuple[dict[str, Any], int]] = {
        "occupancy": (rooms | {"steps": 600}, 3),
        "ecg": (in_parts(data / "ecg_ludb", 600), 1),
        "apnea": (in_parts(data / "apnea", 1500), 1),
    }
    heading("Macro F1 by row on dev, by jitter", "", *map(str, JITTERS))
    for way in ways:
        settings, seeds = jobs[way]
        cells = []
        for jitter in JITTERS:
            runs = ((FOLDER / f"jitter-{way}-{jitter}-{seed}", seed) for seed in range(seeds))
            models = (longrnn.train(out=run, seed=seed, jitter=jitter, quiet=True, **settings) for run, seed in runs)
            cells.append(by_seed([100 * model.scores["position_macro_f1"] for model in models]))
        row(way, *cells)
