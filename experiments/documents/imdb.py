"""The sentiment of film reviews, with the defaults, beside TF-IDF of words and pairs with logistic regression.

    python -m experiments.documents.imdb DATA runs/imdb --minutes 10

DATA holds imdb/train.jsonl.gz and imdb/test.jsonl.gz, with a text and a label in each line. The peer needs
scikit-learn, and chooses its regularisation on 2,000 of the training reviews. Other flags go to `longrnn train`.
"""

import argparse
import gzip
import json
import time
from pathlib import Path

from experiments.measure import command, metrics

_HELD_OUT = 2000


def _reviews(path: Path) -> tuple[list[str], list[str]]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        records = list(map(json.loads, file))
    return [record["text"] for record in records], [record["label"] for record in records]


def linear_model(train: Path, test: Path) -> float:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    texts, labels = _reviews(train)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    rows = words.fit_transform(texts)

    def held_out_accuracy(strength: float) -> float:
        model = LogisticRegression(C=strength, solver="liblinear").fit(rows[_HELD_OUT:], labels[_HELD_OUT:])
        return model.score(rows[:_HELD_OUT], labels[:_HELD_OUT])

    model = LogisticRegression(C=max((3, 10, 30, 100), key=held_out_accuracy), solver="liblinear").fit(rows, labels)
    texts, labels = _reviews(test)
    return model.score(words.transform(texts), labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    given, flags = parser.parse_known_args()
    train, test = (given.data / "imdb" / f"{part}.jsonl.gz" for part in ("train", "test"))
    run = command("train", train, "--out", given.out, *flags)
    scoring = command("eval", given.out, test, "--json")
    print(f"longrnn: {json.loads(scoring.out)['accuracy']:.2%}, after {metrics(given.out)[-1]['step']} updates.")
    print(f"Training took {run.seconds:.0f} s and {run.peak:.0f} MiB in all, and scoring {scoring.seconds:.0f} s.")
    start = time.perf_counter()
    print(f"TF-IDF: {linear_model(train, test):.2%}, in {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
