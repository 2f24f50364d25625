"""Whether an office is occupied, from five sensors. Dev is the last fifth of the training file."""

from pathlib import Path

import numpy as np

from experiments.jobs import arguments, by_seed, train
from experiments.measure import heading, row


def threshold_accuracies(training: Path, tests: list[Path]) -> list[float]:
    """Score the threshold on the light that is best on the training file."""
    light, occupied = np.loadtxt(training, delimiter=",", skiprows=1, usecols=(4, 7), unpack=True)
    best = max(np.unique(light), key=lambda threshold: np.mean((light > threshold) == occupied))
    columns = (np.loadtxt(test, delimiter=",", skiprows=1, usecols=(4, 7), unpack=True) for test in tests)
    return [100 * np.mean((light > best) == occupied) for light, occupied in columns]


if __name__ == "__main__":
    data, ways = arguments()
    folder, tests = data / "occupancy", ("datatest.txt", "datatest2.txt")
    flags = folder / "datatraining.txt", "--label-column", "Occupancy", "--valid-fraction", 0.2
    heading("Occupancy: accuracy, as the mean and by seed", "Settings", "Minutes", *tests)
    for way in ways:
        runs = [train("occupancy", way, *flags, seed=seed, minutes=0.5) for seed in range(3)]
        accuracies = [[100 * run.scores(folder / test)["accuracy"] for run in runs] for test in tests]
        row(way, runs[0].minutes, *map(by_seed, accuracies))
    of_threshold = threshold_accuracies(folder / "datatraining.txt", [folder / test for test in tests])
    row("A threshold on the light", "", *(f"{accuracy:.1f}" for accuracy in of_threshold))
