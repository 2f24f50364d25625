"""What is measured of the training data's features. Gaps are left out of all of it."""

from collections.abc import Callable, Iterator

import numpy as np

from longrnn.data.labels.codec import Cover
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import overlapping

_TAIL = 0.01
_SPREADS = 3
"""A value is plausible up to so many times the spread between the two tails beyond them."""
_SAMPLED_VALUES = 1 << 20
_LEAST_SAMPLED_ROWS = 256
_BLOCKS = 128
_VALUES_OF_A_BLOCK = 1 << 13


def plausible_range(raw: RawCorpus) -> np.ndarray:
    """Give each feature's lowest and highest plausible value, `[2, feature]`, which a few glitches do not move.

    A feature that is nearly constant in the sample may be a rare event's marker, and all its values are plausible.
    """
    size = max(_LEAST_SAMPLED_ROWS, _SAMPLED_VALUES // raw.content.shape[0])
    every = -(-raw.positions // size) | 1
    sample = np.concatenate([rows[-at % every :: every].astype(np.float64) for at, rows in _chunks(raw)])
    limits = np.repeat([[-1e100], [1e100]], sample.shape[1], axis=1)
    for feature, values in enumerate(sample.T):
        if len(known := values[~np.isnan(values)]):
            low = np.quantile(known, _TAIL, method="higher")
            high = np.quantile(known, 1 - _TAIL, method="lower")
            if high > low:
                limits[:, feature] = (low - _SPREADS * (high - low), high + _SPREADS * (high - low))
    return limits


def moments(raw: RawCorpus, limits: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the mean and the deviation of each feature as `limits` clip it, and its number of gaps.

    It takes two passes, since a sum of squares loses a small spread around a large mean.
    """

    def passing() -> Iterator[np.ndarray]:
        for _, rows in _chunks(raw):
            yield rows.astype(np.float64, copy=False) if limits is None else rows.clip(*limits)

    origin = np.full(raw.content.shape, np.nan)
    total = np.zeros(raw.content.shape)
    gaps = np.zeros(raw.content.shape, np.int64)
    for rows in passing():
        missing = np.isnan(rows)
        if np.isnan(origin).any():
            origin = np.where(np.isnan(origin), rows[missing.argmin(0), np.arange(len(origin))], origin)
        total += _sums(rows - origin)
        if missing.any():
            gaps += missing.sum(0)
    count = (raw.positions - gaps).clip(1)
    mean = np.nan_to_num(origin) + total / count
    return mean, np.sqrt(sum(_sums(np.square(rows - mean)) for rows in passing()) / count), gaps


def drift(raw: RawCorpus, clipped: Callable[[np.ndarray], np.ndarray], length: int) -> np.ndarray:
    """Give each feature's deviation between blocks of `length` positions, apart from what their labels explain.

    A level that follows the label, such as gravity's in a posture, is evidence and no drift.
    """
    starts = np.linspace(0, max(0, raw.positions - length), min(_BLOCKS, -(-raw.positions // length))).astype(int)
    every = -(-length * raw.content.shape[0] // _VALUES_OF_A_BLOCK) | 1
    blocks = []
    for start in starts.tolist():
        positions = np.arange(start, min(start + length, raw.positions), every)
        cover = Cover.of(overlapping(raw.levels[0], start, start + length), start, start + length)
        labels = cover.labels[positions - start]
        rows = [rows[(start - at) % every :: every].copy() for at, rows in _chunks(raw, start, start + length)]
        blocks.append((clipped(np.concatenate(rows)), labels))
    values, labels = (np.concatenate(each) for each in zip(*blocks, strict=True))
    residuals = values.astype(np.float64)
    for label in np.unique(labels):
        residuals[labels == label] -= _means(residuals[labels == label])
    levels = np.stack([_means(block) for block in np.split(residuals, len(blocks))])
    return np.sqrt(np.square(levels).mean(0))


def _chunks(raw: RawCorpus, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, np.ndarray]]:
    stop = raw.positions if stop is None else min(stop, raw.positions)
    return zip(range(start, stop, raw.chunk), raw.read(start, stop), strict=True)


def _sums(rows: np.ndarray) -> np.ndarray:
    sums = rows.sum(0)
    return np.nansum(rows, 0) if np.isnan(sums).any() else sums


def _means(rows: np.ndarray) -> np.ndarray:
    return _sums(rows) / (~np.isnan(rows)).sum(0).clip(1)
