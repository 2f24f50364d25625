"""What unlabelled text is worth: a language model of all LitBank's training text starts a tagger of a tenth of it.

    python -m experiments.text.pretraining DATA runs/pretraining

The tagger finds the outermost entities, by characters. Without a language model it has the defaults for its data.
"""

import argparse
import gzip
import itertools
import json
import statistics
from pathlib import Path

import longrnn

_SHARE = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--language-minutes", type=float, default=3)
    parser.add_argument("--minutes", type=float, default=1)
    given = parser.parse_args()
    train, dev, test = (given.data / "litbank" / f"{part}.jsonl.gz" for part in ("train", "dev", "test"))
    with gzip.open(train, "rt", encoding="utf-8") as lines:
        few = list(map(json.loads, itertools.islice(lines, 0, None, _SHARE)))
    language = given.out / "language"
    longrnn.train(train, language, task="lm", minutes=given.language_minutes, quiet=True)
    for name, start in {"afresh": {}, "pretrained": {"init_from": language}}.items():
        scores = []
        for seed in range(3):
            settings = {"overlaps": "longest", "minutes": given.minutes, "seed": seed, **start}
            model = longrnn.train(few, given.out / f"{name}-{seed}", valid=dev, quiet=True, **settings)
            scores.append(100 * model.evaluate(test, overlaps="longest")["f1"])
        print(f"{name}: F1 {statistics.mean(scores):.1f} ({', '.join(f'{score:.1f}' for score in scores)})")


if __name__ == "__main__":
    main()
