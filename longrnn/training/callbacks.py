"""A script's functions that watch a run: its callbacks and its metric. All processes act alike on what they say."""

import copy
import math
from collections.abc import Sequence

import numpy as np

from longrnn.errors import LongRNNError, RunError, quote
from longrnn.own_code import OWN_METRIC, Callback, Metric, Row, Scores, StopTraining, name_of
from longrnn.processes.cluster import Cluster
from longrnn.storage.history import flat_scores


class Callbacks:
    """Gives each row of metrics to every callback of every process, and remembers what they raised.

    Every process must make one, whether or not it has any callbacks.
    """

    def __init__(self, callbacks: Sequence[Callback], cluster: Cluster) -> None:
        self._callbacks = callbacks
        self._cluster = cluster
        self._in_any_process = any(cluster.gather(bool(callbacks)))
        self.stop_reason: str | None = None
        """Why the run is to end cleanly, once a callback has raised `StopTraining`."""
        self.error: BaseException | None = None
        """The first other exception. If it was raised in another process, this is a `RunError` that names it."""

    def call(self, row: Row) -> None:
        """Call them all, each with a copy of the row as the leading process logged it."""
        if not self._in_any_process:
            return
        row = self._cluster.leading(row)
        for callback in self._callbacks:
            try:
                callback(dict(row))
            except StopTraining as stop:
                self.stop_reason = f"a callback's request ({stop})" if str(stop) else "a callback's request"
            except BaseException as error:
                if self.error is None:
                    self.error = error
        problem = None if self.error is None else f"{type(self.error).__name__}: {str(self.error)[:1000]}"
        for index, (reason, found) in enumerate(self._cluster.gather((self.stop_reason, problem))):
            self.stop_reason = self.stop_reason or reason
            if found and self.error is None:
                self.error = RunError(f"A callback of process {index} ended the run at step {row['step']:,}: {found}")


def with_own_metric(scores: Scores, metric: Metric | None, cluster: Cluster) -> Scores:
    """Add the value of a metric function to validation scores, in place of any earlier one.

    Only the leading process calls it, so that all keep the same model even if its values do not repeat.
    """
    scores = {name: value for name, value in scores.items() if name != OWN_METRIC}
    if metric is None:
        return scores
    with cluster.together():
        value = _value_of(metric, scores) if cluster.leads else None
    return scores | {OWN_METRIC: cluster.leading(value)}


def _value_of(metric: Metric, scores: Scores) -> float | None:
    """Call a metric function. A value that is not finite becomes None, which JSON can hold."""
    given = flat_scores(scores)
    try:
        value = metric(copy.deepcopy(given))
    except KeyError as error:
        error.add_note(f"The scores that a metric is given here are {', '.join(given)}.")
        raise
    number = np.asarray(value)
    if number.shape or number.dtype.kind not in "biuf":
        raise LongRNNError(
            f"metric is {name_of(metric)}, which gives {quote(value)} at step {scores['step']:,}. It must give one "
            "number, of which higher is better."
        )
    return float(number) if math.isfinite(number) else None
