"""How much each position of a document added to its result, for the page that shades them."""

from collections.abc import Sequence

import numpy as np

from longrnn.runtime.structure import Params
from longrnn.system.column import CHUNK, Column


def of_pooling(states: Column, pools: Sequence[str], params: Params, direction: np.ndarray, stride: int) -> Column:
    """Share a built-in network's score out among the positions whose `states` it has pooled.

    The score is that of the outputs weighted by `direction`. The last layer is linear, so the shares add up exactly to
    what it exceeds the score of the mean state by. A mean gives each position its own part. The other summaries give
    each unit's part to the step where that unit took its value, since one that remembers keeps it long after its cause.
    """
    size = max(1, CHUNK // states.shape[0])
    mean = sum((rows.sum(0, np.float64) for rows in states.chunks(size=size)), np.zeros(states.shape)) / len(states)
    weights = dict(zip(pools, np.split(np.asarray(params["output.weights"]) @ direction, len(pools)), strict=True))
    query = np.asarray(params.get("attention", np.zeros_like(mean)))
    normaliser = np.logaddexp.reduce([np.logaddexp.reduce(rows @ query) for rows in states.chunks(size=size)])
    of_means = weights.pop("mean", weights.pop("attention", np.zeros_like(mean)))
    causes = []
    for how, own in weights.items():
        values, places = _maxima(states, size) if how == "max" else _at_an_end(states, size, mean, how)
        steps = places // stride
        causes.append((steps, own * (values - mean) / np.minimum(stride, len(states) - steps * stride)))
    shares = Column(np.float32)
    for rows in states.chunks(size=size):
        own_steps = (len(shares) + np.arange(len(rows)))[:, None] // stride
        by_means = np.exp(rows @ query - normaliser) * ((rows - mean) @ of_means)
        shares.append(by_means + sum((own_steps == steps) @ parts for steps, parts in causes))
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
    """Each unit's highest value, and the position where its value and its rise from a neighbour add up to the most."""
    maxima = np.full(states.shape, -np.inf)
    best = maxima.copy()
    peaks = np.zeros(states.shape, np.int64)
    for start in range(0, len(states), size):
        stop = min(start + size, len(states))
        around = states.read(max(0, start - 1), stop + 1)
        around = np.pad(around, [(int(start == 0), int(stop == len(states))), (0, 0)], mode="edge")
        rows = around[1:-1]
        heights = 2 * rows - np.minimum(around[:-2], around[2:])
        peaks = np.where(heights.max(0) > best, start + heights.argmax(0), peaks)
        best = np.maximum(best, heights.max(0))
        maxima = np.maximum(maxima, rows.max(0))
    return maxima, peaks


def _at_an_end(states: Column, size: int, mean: np.ndarray, end: str) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's value at the `first` or `last` position, and how far from there it is nearer that than its mean."""
    count = len(states)
    is_first = end == "first"
    values = states.read(0, 1)[0] if is_first else states.read(count - 1)[0]
    reach = np.full(states.shape, count)
    for done in range(0, count, size):
        rows = (
            states.read(done, done + size) if is_first else states.read(max(0, count - done - size), count - done)[::-1]
        )
        has_left = (rows - (values + mean) / 2) * (values - mean) < 0
        reach = np.minimum(reach, np.where(has_left.any(0), done + has_left.argmax(0), count))
    return values, reach - 1 if is_first else count - reach
