"""Whether an office is occupied, from five sensors. Dev is the last fifth of the training file."""

from experiments.jobs import arguments, by_seed, train
from experiments.measure import heading, row

if __name__ == "__main__":
    data, ways = arguments()
    folder, tests = data / "occupancy", ("datatest.txt", "datatest2.txt")
    flags = folder / "datatraining.txt", "--label-column", "Occupancy", "--valid-fraction", 0.2
    heading("Occupancy: accuracy, as the mean and by seed", "Settings", "Minutes", *tests)
    for way in ways:
        runs = [train("occupancy", way, *flags, seed=seed, minutes=0.5) for seed in range(3)]
        accuracies = [[100 * run.scores(folder / test)["accuracy"] for run in runs] for test in tests]
        row(way, runs[0].minutes, *map(by_seed, accuracies))
