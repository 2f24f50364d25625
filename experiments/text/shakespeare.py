"""Character and word language models of tinyshakespeare. Its last tenth is the test data, and is only scored."""

from collections import Counter
from pathlib import Path

import numpy as np

from experiments.jobs import arguments, train
from experiments.measure import command, heading, row
from experiments.sources import FOLDER

WIDTH, WORDS, REACH = 50, 3000, 3


def write_vectors(text: str, path: Path) -> Path:
    """Vectors of the commonest words: the SVD of their positive pointwise mutual information."""
    words = text.lower().split()
    ids = {word: id for id, (word, _) in enumerate(Counter(words).most_common(WORDS))}
    sequence, counts = np.array([ids[word] for word in words if word in ids]), np.zeros((WORDS, WORDS), np.float32)
    for distance in range(1, REACH + 1):
        np.add.at(counts, (sequence[distance:], sequence[:-distance]), 1)
    counts += counts.T
    information = np.log((counts * counts.sum() / np.outer(counts.sum(0), counts.sum(1))).clip(1))
    values, vectors = np.linalg.eigh(information)
    rows = vectors[:, -WIDTH:] * np.sqrt(values[-WIDTH:])
    path.write_text("".join(f"{word} {' '.join(f'{x:.4f}' for x in rows[id])}\n" for word, id in ids.items()))
    return path


if __name__ == "__main__":
    data, ways = arguments(("defaults", "short", "tuned", "words"))
    text = (data / "tinyshakespeare" / "input.txt").read_text()
    FOLDER.mkdir(parents=True, exist_ok=True)
    training, test, cut = FOLDER / "shakespeare.txt", FOLDER / "shakespeare-test.txt", len(text) * 9 // 10
    training.write_text(text[:cut])
    test.write_text(text[cut:])
    heading("tinyshakespeare, test", "Settings", "Minutes", "Nats a position", "Perplexity", "Sample")
    for way in ways:
        vectors = ["--vectors", write_vectors(text[:cut], FOLDER / "vectors.txt")] if way == "words" else []
        trained = train("shakespeare", way, training, "--task", "lm", *vectors, minutes=3)
        scores = trained.scores(test)
        sample = command("generate", trained.run, "--prompt", "ROMEO:\n", "--length", 60, "--temperature", 0.7).out
        row(way, trained.minutes, f"{scores['loss']:.3f}", f"{scores['perplexity']:.2f}", repr(sample))
