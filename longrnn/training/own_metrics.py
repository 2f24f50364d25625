"""A script's functions of targets and outputs. All that they are given is held in memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from longrnn import registry
from longrnn.data.corpus import Corpus
from longrnn.data.encoders.base import Outputs
from longrnn.errors import LongRNNError, quote
from longrnn.own_code import OWN_METRIC, Metrics, Scores
from longrnn.runtime.engine import Group
from longrnn.wing import TaskEntry

_RESERVED = ("step", "details", "run_ended_at", OWN_METRIC)

Pair = tuple[np.ndarray, np.ndarray]
"""Targets and outputs, with a row for each labelled position or document."""


class Pairs:
    """Collects what metrics are given, from a model's outputs as they pass. Without metrics it keeps nothing."""

    def __init__(self, task: TaskEntry, scheme: Outputs, metrics: Metrics) -> None:
        self._pairing = registry.load(task.pairing) if metrics and task.pairing else None
        self._scheme = scheme
        self.found: list[Pair] = []

    def noting(self, groups: Iterable[Group], corpus: Corpus) -> Iterator[Group]:
        """Pass on the outputs for a labelled corpus."""
        done = 0
        for group in groups:
            documents = range(done, done + len(group.lengths))
            self.found += [self._pairing(group, documents, corpus, self._scheme)] if self._pairing else []
            done = documents.stop
            yield group


def with_metrics(scores: Scores, metrics: Metrics, pairs: Sequence[Pair]) -> Scores:
    """Add the value of each metric to the scores."""
    if taken := metrics.keys() & {*scores, *scores.get("details", ()), *_RESERVED}:
        raise LongRNNError(f"metrics has {quote(min(taken))}, which is the name of a built-in score. Choose another.")
    return scores | {name: _value(name, metric, pairs) for name, metric in metrics.items()}


def _value(name: str, metric: Callable[[np.ndarray, np.ndarray], float], pairs: Sequence[Pair]) -> float:
    targets, outputs = map(np.concatenate, zip(*pairs, strict=True))
    given = f"for targets {list(targets.shape)} and outputs {list(outputs.shape)}"
    try:
        value = metric(targets, outputs)
    except Exception as error:
        raise LongRNNError(f"The metric {quote(name)} raised {error!r} {given}. Mend it, and call again.") from error
    number = np.asarray(value)
    if number.shape or number.dtype.kind not in "biuf" or not math.isfinite(number):
        raise LongRNNError(
            f"The metric {quote(name)} gave {quote(value)} {given}. Have it give one finite number, and call again."
        )
    return float(number)
