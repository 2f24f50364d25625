"""The order of two marks, each X or Y, in random letters: Hochreiter and Schmidhuber's task, made far longer.

    python -m experiments.documents.marks runs/marks --window 2048 --minutes 10
    python -m experiments.documents.marks runs/truncated --window 2048 --bptt 2048 --minutes 10
    python -m experiments.documents.marks runs/million --length 1000000 --documents 128 --memory 1GiB --minutes 10

The first mark lies in the second tenth of a document, and the other in the sixth. Chance is 25%. Flags that are not
listed here go to `longrnn train`.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from experiments.measure import command, metrics

_FILLER = np.frombuffer(b"abcdefgh", np.uint8)


def write(path: Path, documents: int, length: int, seed: int) -> Path:
    rng = np.random.default_rng(seed)
    with path.open("w") as file:
        for number in range(documents):
            letters = rng.choice(_FILLER, length)
            label = ("XX", "XY", "YX", "YY")[number % 4]
            letters[np.array([1, 5]) * (length // 10) + rng.integers(length // 10, size=2)] = list(label.encode())
            print(json.dumps({"text": letters.tobytes().decode(), "label": label}), file=file)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--length", type=int, default=20_000)
    parser.add_argument("--documents", type=int, default=400)
    given, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        train = write(Path(folder, "train.jsonl"), given.documents, given.length, seed=0)
        run = command("train", train, "--out", given.out, *flags)
        test = write(Path(folder, "test.jsonl"), given.documents // 2, given.length, seed=1)
        scores = json.loads(command("eval", given.out, test, "--json").out)
    last = metrics(given.out)[-1]
    print(f"{last['step']} updates in {last['seconds']:.0f} s, with a peak of {run.peak:.0f} MiB.")
    print(f"Accuracy {scores['accuracy']:.1%} on {scores['documents']} new documents.")


if __name__ == "__main__":
    main()
