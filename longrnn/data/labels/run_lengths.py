"""How long the runs of a corpus's labels are, which says how fine a recording's detail is whatever its rate."""

from collections.abc import Sequence

import numpy as np

from longrnn.data.raw.corpus import RawCorpus

_SHORT = 0.25
_RARE = 0.02
"""A label with a smaller share of the runs may be a slip of the pen."""
_SAMPLED = 1 << 16


def short_run(raw: RawCorpus, labels: Sequence[str]) -> int:
    """Give the lower quartile of the lengths of a label's runs, for that of the `labels` whose runs are shortest."""
    every = -(-raw.spans // _SAMPLED) | 1
    chunks = [spans[::every].copy() for level in raw.levels for spans in level.chunks()]
    spans = np.concatenate([raw.levels[0].read(0, 0), *chunks])
    spans = spans[np.isin(raw.labels, labels)[spans["label"]]]
    found, counts = np.unique(spans["label"], return_counts=True)
    usual = found[counts >= min(_RARE * len(spans), counts.max(initial=0))]
    lengths = spans["end"] - spans["start"]
    return min((int(np.quantile(lengths[spans["label"] == label], _SHORT)) for label in usual), default=1)
