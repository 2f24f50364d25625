"""How long pieces should be: validation error on the demo's corpus, 1 x 64, 1,200 updates."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import longrnn
from measure import heading, metrics, row
from sources import corpus

SETTINGS: dict[str, Any] = {"hidden_size": 64, "dropout": 0, "steps": 1200, "eval_every": 1200, "quiet": True}


def scores(piece_length: int, seed: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as run:
        longrnn.train(corpus("train"), run, valid=corpus("valid"), piece_length=piece_length, seed=seed, **SETTINGS)
        last = metrics(Path(run))[-1]
    return 1 - last["valid_accuracy"], last["valid_loss"]


if __name__ == "__main__":
    heading("Over three seeds", "Piece length in bptt", "Errors", "Mean loss")
    for multiple in (1, 4, 16, 10_000):
        errors, losses = zip(*(scores(128 * multiple, seed) for seed in range(3)), strict=True)
        row(multiple, ", ".join(f"{error:.2%}" for error in errors), f"{statistics.mean(losses):.4f}")
