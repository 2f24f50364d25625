"""How well a model predicts each next symbol."""

import math
from collections.abc import Iterable

import numpy as np

from longrnn.system.column import Column


def likelihood_of(parts: Iterable[Column | np.ndarray]) -> dict[str, float]:
    """From rows of a target's log probability, and 1 if it was the most probable."""
    sums = np.zeros(2)
    positions = 0
    for part in parts:
        for rows in part.chunks() if isinstance(part, Column) else [part]:
            sums = sums + rows.sum(0, dtype=np.float64)
            positions = positions + len(rows)
    loss, accuracy = (sums * [-1, 1] / positions).tolist()
    return _scores(positions, loss, accuracy)


def joint_likelihood(parts: list[dict[str, float]]) -> dict[str, float]:
    """The scores of a corpus, from those that `likelihood_of` gave for its parts."""
    positions = sum(part["positions"] for part in parts)
    loss, accuracy = (sum(part["positions"] / positions * part[key] for part in parts) for key in ("loss", "accuracy"))
    return _scores(positions, loss, accuracy)


def _scores(positions: float, loss: float, accuracy: float) -> dict[str, float]:
    return {
        "positions": positions,
        "loss": loss,
        "bits_per_position": loss / math.log(2),
        "perplexity": math.exp(min(loss, 700)),
        "accuracy": accuracy,
    }
