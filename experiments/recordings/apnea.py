"""Sleep apnea, minute by minute, from whole nights of heartbeat intervals."""

from experiments.jobs import arguments, by_seed, train
from experiments.measure import heading, row

if __name__ == "__main__":
    data, _ = arguments(("defaults",))
    training, dev, test = (data / "apnea" / f"{part}.csv.gz" for part in ("train", "dev", "test"))
    flags = (training, "--valid", dev, "--document-column", "doc")
    runs = [train("apnea", "defaults", *flags, seed=seed, minutes=2) for seed in range(3)]
    scores = [run.scores(test) for run in runs]
    heading("Apnea on the test nights, as the mean and by seed", "Accuracy", "Kappa", "Runs", "Gold runs")
    row(
        by_seed([100 * each["accuracy"] for each in scores]),
        by_seed([each["kappa"] for each in scores], ".2f"),
        by_seed([each["predicted_spans"] for each in scores], ".0f"),
        scores[0]["gold_spans"],
    )
