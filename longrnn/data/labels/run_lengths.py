"""How long the runs of a corpus's labels are, which says how fine a recording's detail is whatever its rate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longrnn.data.raw.corpus import RawCorpus

_SHORT = 0.25
_RARE = 0.02
_SLIPS = 2
_SAMPLED = 1 << 16
_LEAST_SAMPLED_OF_A_LABEL = 64


class ShortRuns(NamedTuple):
    """The lower quartile of the lengths of each label's runs."""

    usual: int
    """The least of them, without the rare labels, which have few of the runs."""
    least: int
    """The least of them, without the labels that have so few runs that they may be slips of the pen."""
    by_label: dict[str, int]


def short_runs(raw: RawCorpus, labels: Sequence[str]) -> ShortRuns:
    """Measure those of the `labels` that the corpus has. Each is sampled by itself, so that no rare one is missed."""
    counts = raw.label_counts()[0] * np.isin(raw.labels, labels)
    shares = np.where(counts, max(_LEAST_SAMPLED_OF_A_LABEL, _SAMPLED // max(1, len(labels))) / counts.clip(1), 0)
    rng = np.random.default_rng(0)
    chunks = [
        spans[rng.random(len(spans)) < shares[spans["label"]]] for level in raw.levels for spans in level.chunks()
    ]
    spans = np.concatenate([raw.levels[0].read(0, 0), *chunks])
    lengths = spans["end"] - spans["start"]
    short = {label: int(np.quantile(lengths[spans["label"] == label], _SHORT)) for label in np.unique(spans["label"])}
    common = counts >= min(_RARE * counts.sum(), counts.max(initial=0))
    usual = min((length for label, length in short.items() if common[label]), default=1)
    least = min((length for label, length in short.items() if counts[label] > _SLIPS), default=usual)
    return ShortRuns(usual, least, {raw.labels[label]: length for label, length in short.items()})
