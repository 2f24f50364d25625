"""What is measured of the training data's features. Gaps are left out of all of it."""

from collections.abc import Callable, Iterator

import numpy as np

from longrnn.data.labels.codec import Cover
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import clipped, overlapping

_TAIL = 0.01
_SPREADS = 3
"""A value is plausible up to so many times the spread between the two tails beyond them."""
_SAMPLED_VALUES = 1 << 20
_LEAST_SAMPLED_ROWS = 256
_LEAST_ROWS_OF_A_LABEL = 16
_BLOCKS = 128
_VALUES_OF_A_BLOCK = 1 << 13


def plausible_range(raw: RawCorpus) -> np.ndarray:
    """Give each feature's lowest and highest plausible value, `[2, feature]`, which a few glitches do not move.

    A feature that is nearly constant in the sample may be a rare event's marker, and all its values are plausible.
    """
    every = -(-raw.positions // _sample_size(raw)) | 1
    low, high = _tails(np.concatenate([rows[-at % every :: every].astype(np.float64) for at, rows in _chunks(raw)]))
    return np.where(high > low, _widened(low, high), [[-1e100], [1e100]])


def with_events(limits: np.ndarray, raw: RawCorpus) -> np.ndarray:
    """Widen the `limits` to what is usual under each label, however rare that label is.

    A value must be usual both in the label's earlier rows and in its later ones, which a burst of glitches is not.
    """
    widest = limits
    for rows in _samples_by_label(raw):
        lows, highs = zip(*map(_tails, np.array_split(rows, min(2, len(rows)))), strict=True)
        low = np.max(lows, axis=0)
        high = np.min(highs, axis=0)
        # A few events say little of their own spread, so there is also room for twice their distance from the limits.
        wider = _widened(low, high) + np.stack([low, high]) - limits
        lowest, highest = np.where([low < limits[0], high > limits[1]], wider, limits)
        widest = np.stack([np.minimum(widest[0], lowest), np.maximum(widest[1], highest)])
    return widest


def _sample_size(raw: RawCorpus) -> int:
    return max(_LEAST_SAMPLED_ROWS, _SAMPLED_VALUES // raw.content.shape[0])


def _tails(rows: np.ndarray) -> np.ndarray:
    """Each feature's usual range `[2, feature]`. Of several values, it leaves out at least one on each side."""
    last = (~np.isnan(rows)).sum(0) - 1
    left_out = np.ceil(_TAIL * last).astype(int)
    return np.take_along_axis(np.sort(rows, axis=0), np.stack([left_out, last - left_out]), axis=0)


def _widened(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    spread = _SPREADS * (high - low).clip(0)
    return np.stack([low - spread, high + spread])


def _samples_by_label(raw: RawCorpus) -> Iterator[np.ndarray]:
    """Some rows of each label, spread over its spans, and all of them if it has few."""
    counts = raw.label_counts()[1]
    shares = max(_LEAST_ROWS_OF_A_LABEL, _sample_size(raw) // max(1, len(counts))) / counts.clip(1)
    samples: dict[int, list[np.ndarray]] = {}
    rng = np.random.default_rng(0)
    for at, rows in _chunks(raw) if raw.spans else ():
        stop = at + len(rows)
        spans = clipped(np.concatenate([overlapping(level, at, stop) for level in raw.levels]), at, stop)
        taken = rng.binomial(spans["end"] - spans["start"], shares[spans["label"]].clip(max=1))
        spans = spans.repeat(taken)
        middles = (np.arange(len(spans)) - (taken.cumsum() - taken).repeat(taken) + 0.5) / taken.repeat(taken)
        positions = spans["start"] - at + (middles * (spans["end"] - spans["start"])).astype(int)
        for label in np.unique(spans["label"]).tolist():
            samples.setdefault(label, []).append(rows[positions[spans["label"] == label]])
    return (np.concatenate(own).astype(np.float64) for own in samples.values())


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


def drift(raw: RawCorpus, plausible: Callable[[np.ndarray], np.ndarray], length: int) -> np.ndarray:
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
        blocks.append((plausible(np.concatenate(rows)), labels))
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
