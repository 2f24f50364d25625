"""How much each position of a document added to its result, for the page that shades them."""

import numpy as np

from longrnn.runtime.structure import Params
from longrnn.system.column import CHUNK, Column


def of_pooling(states: Column, pools: list[str], params: Params, direction: np.ndarray, stride: int) -> Column:
    """Share a built-in network's score out among the positions whose `states` it has pooled.

    The score is that of the outputs weighted by `direction`. The last layer is linear, so the shares add up exactly to
    what it exceeds the score of the mean state by. A mean gives each position its own part, and a maximum gives each
    unit's to the step where that unit is highest.
    """
    size = max(1, CHUNK // states.shape[0])
    mean = sum(rows.sum(0, np.float64) for rows in states.chunks(size=size)) / len(states)
    weights = dict(zip(pools, np.split(np.asarray(params["output.weights"]) @ direction, len(pools)), strict=True))
    maxima, peaks = _maxima(states, size)
    query = np.asarray(params.get("attention", np.zeros_like(mean)))
    normaliser = np.logaddexp.reduce([np.logaddexp.reduce(rows @ query) for rows in states.chunks(size=size)])
    shares = Column(np.float32)
    for rows in states.chunks(size=size):
        own = np.zeros(len(rows))
        for how in weights.keys() - {"max"}:
            own += np.exp(rows @ query - normaliser) * ((rows - mean) @ weights[how])
        if "max" in weights:
            steps = (len(shares) + np.arange(len(rows))) // stride
            lengths = np.minimum(stride, len(states) - peaks // stride * stride)
            own += (steps[:, None] == peaks // stride) @ (weights["max"] * (maxima - mean) / lengths)
        shares.append(own)
    return shares


def of_changes(outputs: Column, direction: np.ndarray) -> Column:
    """Give how far each position moved the score of the document so far. It needs nothing of the network."""
    shares = Column(np.float32)
    before = None
    for rows in outputs.chunks(size=max(1, CHUNK // outputs.shape[0])):
        scores = rows @ direction
        shares.append(np.diff(scores, prepend=scores[0] if before is None else before))
        before = scores[-1]
    return shares


def _maxima(states: Column, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's highest value, and the first position that has it."""
    maxima = np.full(states.shape, -np.inf)
    peaks = np.zeros(states.shape, np.int64)
    for number, rows in enumerate(states.chunks(size=size)):
        peaks = np.where(rows.max(0) > maxima, number * size + rows.argmax(0), peaks)
        maxima = np.maximum(maxima, rows.max(0))
    return maxima, peaks
