"""How well a model predicts each next symbol."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from longrnn.data.column import Column


def likelihood_of(parts: Iterable[Column | np.ndarray]) -> dict[str, Any]:
    """From rows of a target's log probability, and 1 if it was the most probable."""
    sums, positions = np.zeros(2), 0
    for part in parts:
        for rows in part.chunks() if isinstance(part, Column) else [part]:
            sums, positions = sums + rows.sum(0, dtype=np.float64), positions + len(rows)
    loss, accuracy = (sums * [-1, 1] / positions).tolist()
    return {
        "positions": positions,
        "loss": loss,
        "bits_per_position": loss / math.log(2),
        "perplexity": math.exp(min(loss, 700)),
        "accuracy": accuracy,
    }
