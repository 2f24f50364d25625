"""Named entities from characters alone, with default settings: WNUT17, and fashion brands labelled in Prodigy."""

from jobs import arguments, train
from measure import heading, row

if __name__ == "__main__":
    data, ways = arguments(("wnut17", "prodigy"))
    wnut, brands = data / "wnut17", data / "spans_prodigy"
    sets = {
        "wnut17": (
            wnut / "wnut17train.conll",
            "--valid",
            wnut / "emerging.dev.conll",
            wnut / "emerging.test.annotated",
        ),
        "prodigy": (brands / "fashion_brands_training.jsonl", brands / "fashion_brands_eval.jsonl"),
    }
    heading("Exact spans, test", "Data", "Minutes", "Precision", "Recall", "F1")
    for name in ways:
        trained = train(name, "defaults", *sets[name][:-1])
        scores = trained.scores(sets[name][-1])
        row(name, trained.minutes, *(f"{100 * scores[key]:.1f}" for key in ("precision", "recall", "f1")))
