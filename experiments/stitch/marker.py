"""Labels that depend on a marker 8 windows away, on either side: exact gradients learn them, and truncated ones do not.

A document is random letters, with a marker (AAAAAAAA or BBBBBBBB) and, 128 to 143 positions before or after it, 16
question marks whose label is the marker. Nothing else has a label, so no position within bptt of the marker says
anything about it. The settings were chosen on other seeds than these.
"""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

import longrnn
from experiments.measure import heading, row

WINDOW = 16
SETTINGS: dict[str, Any] = {
    "hidden_size": 32,
    "embed_size": 8,
    "ngrams": 1,
    "weight_decay": 0.01,
    "forget_bias": 6,
    "lr": 0.002,
    "window": WINDOW,
    "dropout": 0,
    "valid_fraction": 0,
}
WAYS: dict[str, dict[str, Any]] = {
    "--bptt full": {"bptt": "full", "batch_size": 16, "steps": 1500},
    "--bptt 16, with twice the updates": {"bptt": WINDOW, "batch_size": 160, "steps": 3000, "lookahead": 16},
}


def documents(count: int, seed: int) -> Iterator[longrnn.Document]:
    rng = np.random.default_rng(seed)
    for _ in range(count):
        marker, gap = rng.choice(["A", "B"]).item(), 8 * WINDOW + rng.integers(WINDOW)
        before, between = ("".join(rng.choice(list("abcd"), size)) for size in (rng.integers(WINDOW), gap))
        text = (before + marker * 8 + between + "?" * WINDOW)[:: rng.choice([1, -1])]
        start = text.index("?")
        yield longrnn.Document(text, [longrnn.Span(at, at + 1, marker) for at in range(start, start + WINDOW)])


def accuracy(settings: dict[str, Any], seed: int) -> float:
    with tempfile.TemporaryDirectory() as run:
        model = longrnn.train(documents(4000, seed), run, seed=seed, quiet=True, **SETTINGS, **settings)
        return float(model.evaluate(documents(500, 3000))["recall"])


if __name__ == "__main__":
    heading("Question marks labelled rightly; chance is 50%", "", "Seed 4", "Seed 5", "Seed 6")
    for name, settings in WAYS.items():
        row(name, *(f"{accuracy(settings, seed):.0%}" for seed in (4, 5, 6)))
