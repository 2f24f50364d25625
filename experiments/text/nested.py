"""All of LitBank's nested entities, by words and with no pretrained vectors."""

from experiments.jobs import arguments, train
from experiments.measure import heading, row

if __name__ == "__main__":
    data, ways = arguments(("tuned",))
    training, dev, test = (data / "litbank" / f"{part}.jsonl.gz" for part in ("train", "dev", "test"))
    heading("LitBank, test", "Settings", "Minutes", "Precision", "Recall", "F1")
    for way in ways:
        trained = train("nested", way, training, "--valid", dev)
        scores = trained.scores(test)
        row(way, trained.minutes, *(f"{100 * scores[key]:.1f}" for key in ("precision", "recall", "f1")))
