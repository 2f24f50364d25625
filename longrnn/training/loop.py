"""The training loop. It knows only what all tasks have, and reports only through a `Listener` and the callbacks.

Every process runs it, and takes the same decisions: they follow from the step, or from what the cluster agreed.
"""

import contextlib
import itertools
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

from longrnn.arrays import Tree
from longrnn.errors import LongRNNError, RunError, Stopped
from longrnn.own_code import Row, Scores
from longrnn.processes.cluster import Vote
from longrnn.runtime.structure import Params
from longrnn.system.units import counted
from longrnn.training.bursts import Bursts
from longrnn.training.callbacks import Callbacks, with_own_metric
from longrnn.training.checkpointer import Checkpointer
from longrnn.training.learner import Learner
from longrnn.training.optimiser import Weights
from longrnn.training.own_metrics import with_metrics
from longrnn.training.progress import Listener
from longrnn.training.signals import Signals
from longrnn.training.stopping import GOING_ON, Limits, Progress

LOG_EVERY = 50
MOST_SKIPPED_IN_A_ROW = 20
_BURST_SECONDS = 0.25
"""The work that is queued at once, which is how long a signal or the end of --minutes may have to wait."""
_SECONDS_BETWEEN_SAVES = 30

log = logging.getLogger(__name__)


@dataclass
class TrainingState:
    """What the loop changes and a checkpoint holds, apart from the carries, which are the task's."""

    weights: Weights
    best: Params = field(default_factory=dict)
    """The weights of the best scheduled validation, on the host."""
    progress: Progress = field(default_factory=Progress)


class _Due(NamedTuple):
    """The jobs that are scheduled after a step."""

    log: bool
    validate: bool
    save: bool


class Loop:
    """Takes steps until a limit or a callback ends the run, with pauses to validate, log and save."""

    def __init__(
        self,
        task: Learner,
        bursts: Bursts,
        limits: Limits,
        state: TrainingState,
        checkpointer: Checkpointer,
        listener: Listener,
        *,
        slow: bool,
    ) -> None:
        """`slow` says that a step takes too long for a signal to wait for it."""
        self._task = task
        self._config = task.config
        self._cluster = task.place.cluster
        self._bursts = bursts
        self._limits = limits
        self._state = state
        self._progress = state.progress
        self._checkpointer = checkpointer
        self._listener = listener
        self._slow = any(self._cluster.gather(slow))
        self._callbacks = Callbacks(task.config.own.callbacks, self._cluster)
        self._signals = Signals()
        self._steps_a_second = 0.0
        self._origin = time.monotonic() - state.progress.seconds
        """The clock's reading at which the run would have begun, had it never been stopped."""
        self._saved_at = state.progress.seconds
        self._has_saved = False
        self._unwritten = False
        """Whether the model folder is yet to get the outcome of a validation."""
        self._timed_since = state.progress.seconds
        self._untimed_positions = state.progress.positions
        """The next row's positions that an earlier process trained on, which do not count towards its speed."""
        self._kept: Scores = {}
        """The step and the scores of the model that was last written."""

    def run(self) -> BaseException | None:
        """Train to the end. If a callback has raised an error, save the run and give that error, for the caller."""
        progress = self._progress
        with self._signals, contextlib.closing(self._bursts.steps.source):
            reason = self._pause() if progress.unfinished else self._finish_again()
            while not reason and self._callbacks.error is None:
                before = progress.step
                number = self._burst()
                if progress.step > before and (any(self._due()) or self._limits.reached(progress)):
                    reason = self._pause()
                if number and not reason and self._callbacks.error is None:
                    raise self._stopped(number)
                self._listener.advanced(progress.step, self._limits.share_done(progress))
            self._checkpointer.close()  # while a signal is still held back
        if reason:
            self._listener.finished(reason, self._kept)
        if progress.skipped:
            log.warning(f"Skipped for a loss or gradient that was not finite: {counted(progress.skipped, 'step')}.")
        last_is_best = "loss" in self._kept and self._kept["step"] == progress.step and not progress.worse
        # The very first validation is the best one by default, and says nothing.
        if last_is_best and progress.step > self._limits.eval_every and self._limits.reached(progress):
            log.warning(f"The model was still improving at the end. {GOING_ON}")
        return self._callbacks.error

    def _finish_again(self) -> str | None:
        """Write the final model of a run that was killed just before that, or whose limit has been lowered."""
        if reason := self._limits.reached(self._progress):
            self._keep_final(self._validate())
        return reason

    def _burst(self) -> int:
        """Queue some updates, wait for them, and give the number of any signal that a process has had."""
        state = self._state
        progress = self._progress
        signals = self._signals
        alone = self._cluster.count == 1
        calls = self._bursts.begin(progress.step, self._burst_length())
        guard = self._guarded
        for steps in calls:
            if (alone and signals.number) or (weights := self._bursts.take(state.weights, steps, guard)) is None:
                break
            state.weights = weights
        self._cluster.wait_for(state.weights)
        self._absorb(self._bursts.metrics())
        vote = self._cluster.agree(Vote(signals.number, self._seconds()))
        self._steps_a_second = sum(map(len, calls)) / max(1e-3, vote.seconds - progress.seconds)
        progress.seconds = vote.seconds
        return vote.signal

    def _burst_length(self) -> int:
        """Count the updates until the next pause, or as many as end soon enough for signals and for the clock."""
        progress = self._progress
        step = progress.step
        stopping = self._config.stopping
        seconds = min(_BURST_SECONDS, 60 * stopping.save_minutes)
        if stopping.minutes:
            seconds = min(seconds, 60 * stopping.minutes - progress.seconds)
        in_time = 1 if self._slow else max(1, int(seconds * self._steps_a_second))
        periods = (LOG_EVERY, stopping.save_every or LOG_EVERY)
        to_pause = min(self._limits.next_validation(step) - step, *(every - step % every for every in periods))
        return self._limits.steps_left(step, min(in_time, to_pause))

    def _guarded(self, gradient: Callable[[], Tree]) -> Tree:
        """Take a gradient, unless a signal comes meanwhile. Several processes can only all abandon a slow one."""
        if self._cluster.count > 1 and not self._slow:
            return gradient()
        totals = self._signals.attempt(lambda: jax.block_until_ready(gradient()) if self._slow else gradient())
        return None if self._cluster.agree(Vote(self._signals.number, 0)).signal else totals

    def _absorb(self, metrics: list[list[float]]) -> None:
        """Add the updates that have these metrics to the progress."""
        progress = self._progress
        for loss, positions, norm, applied, *added in metrics:
            progress.step += 1
            if applied:
                progress.loss += loss
                progress.positions += int(positions)
                progress.added = list(map(sum, itertools.zip_longest(progress.added, added, fillvalue=0.0)))
                progress.norm = norm
                progress.streak = 0
                continue
            progress.skipped += 1
            progress.streak += 1
            if progress.streak >= MOST_SKIPPED_IN_A_ROW:
                raise self._diverged(f"the last {progress.streak} steps were not finite")

    def _diverged(self, problem: str) -> RunError:
        """Write the best model from before, if that is yet to be done, and give the error."""
        if self._progress.best:
            self._write_model()
        own_rate = "lr" in self._config.own.replaced_settings()
        lower = "a lower learning rate" if own_rate else f"a --lr below {self._config.optimiser.lr:g}"
        return RunError(
            f"Training diverged by step {self._progress.step:,}: {problem}. Nothing of that was saved. "
            f"Try {lower}, or a lower --clip-norm, in another --out."
        )

    def _stopped(self, number: int) -> Stopped:
        self._save()
        self._checkpointer.wait()
        return Stopped(number, self._progress.step)

    def _seconds(self) -> float:
        return time.monotonic() - self._origin

    def _due(self) -> _Due:
        step = self._progress.step
        stopping = self._config.stopping
        validate = self._limits.next_validation(step - 1) == step
        late = self._progress.seconds - self._saved_at >= 60 * stopping.save_minutes
        scheduled = step % stopping.save_every == 0 if stopping.save_every else validate and self._writes_now()
        return _Due(log=step % LOG_EVERY == 0, validate=validate, save=late or scheduled)

    def _writes_now(self) -> bool:
        """Say whether a validation is followed by its writing. Default ones that come fast share that with later ones.

        The best model is held in memory meanwhile, so the clock never decides which one is kept.
        """
        if self._config.stopping.eval_every or not self._has_saved:
            return True
        return self._progress.seconds - self._saved_at >= _SECONDS_BETWEEN_SAVES

    def _pause(self) -> str | None:
        """Validate, log, call the callbacks and save, as is due after this step. Give the reason if the run is over."""
        progress = self._progress
        row = self._training_row()
        due = self._due()
        trusted = not progress.streak  # otherwise these weights may be the cause, and must not replace good ones
        scheduled = due.validate and trusted

        scores = None
        if scheduled or self._limits.reached(progress):
            progress.unfinished = True  # a signal now saves a checkpoint from which this pause is made again
            scores = self._validate()
            progress.unfinished = False
        is_best = scheduled and self._keep_if_best(scores)
        if scheduled and (self._writes_now() or self._config.own.callbacks):  # which may load it
            self._write_model()

        reason = self._limits.reached(progress)  # which that validation may have changed, by using up the patience
        if reason:
            is_best |= self._keep_final(scores)

        if reason or scheduled or due.log:
            row |= {f"valid_{name}": value for name, value in (scores or {}).items() if name not in ("step", "details")}
            self._checkpointer.log(row)
            progress.loss = 0.0
            progress.positions = 0
            progress.added = []
            if reason or scheduled:
                self._listener.evaluated(row, is_best)
            self._callbacks.call(row)

        failed = self._callbacks.error is not None
        if self._callbacks.stop_reason and not (reason or failed):
            reason = self._callbacks.stop_reason
            self._keep_final(scores or self._validate())

        if reason or (trusted and (due.save or failed)):
            self._save()
        if not progress.positions:  # the next row's speed leaves this pause out
            self._timed_since = self._seconds()
            self._untimed_positions = 0
        return reason

    def _training_row(self) -> Row:
        progress = self._progress
        now = self._seconds()
        speed = (progress.positions - self._untimed_positions) / max(1e-9, now - self._timed_since)
        added = zip(self._task.network.added_losses, progress.added, strict=False)
        return {
            "step": progress.step,
            "epoch": self._limits.lanes.epoch(progress.step - 1) + 1,
            "loss": progress.loss / progress.positions if progress.positions else None,
            **{f"loss_{name}": total / progress.added[-1] for name, total in added if progress.added[-1]},
            "gradient_norm": progress.norm,
            "lr": self._task.updater.rate_used(self._state.weights, progress.step - 1),
            "skipped_steps": progress.skipped,
            "positions_per_second": round(speed * self._task.positions_of_a_target, 1),
            "seconds": round(now, 3),
        }

    def _validate(self) -> Scores | None:
        """Score the averaged weights, if there is validation data. Each process does its share, and all get the sum."""
        task = self._task
        with self._cluster.together():
            share = task.share
            tally = share and self._signals.attempt(lambda: task.tally(share, self._state.weights["average"]))
        results = self._cluster.gather((tally, self._signals.number))
        if number := max(number for _, number in results):
            raise self._stopped(number)
        if not task.data.valid:
            return None
        scores = task.scores([tally for tally, _ in results if tally])
        if not math.isfinite(scores["loss"]):
            raise self._diverged(f"the validation loss is {scores['loss']}")
        if self._config.own.metrics:
            scores = self._with_own_metrics(scores)
        return with_own_metric({"step": self._progress.step, **scores}, self._config.own.metric, self._cluster)

    def _with_own_metrics(self, scores: Scores) -> Scores:
        """Have the leading process call them. If one fails, save the run so that it goes on from this validation."""
        cluster = self._cluster
        pairs = self._task.take_pairs()
        if cluster.count > 1:
            shares = cluster.gather([[array.tolist() for array in pair] for pair in pairs if len(pair[0])])
            pairs = [(np.array(targets), np.array(outputs)) for share in shares for targets, outputs in share]
        try:
            with cluster.together():
                scores = with_metrics(scores, self._config.own.metrics, pairs) if cluster.leads else scores
        except LongRNNError:
            self._save()
            self._checkpointer.wait()
            raise
        return cluster.leading(scores)

    def _keep_if_best(self, scores: Scores | None) -> bool:
        """Act on a scheduled validation, and say whether it is the best so far. Without scores, the latest is kept."""
        state = self._state
        progress = self._progress
        if scores is None:
            self._unwritten = True
            return False
        progress.worse = 0 if self._limits.is_better(scores, progress.best) else progress.worse + 1
        if self._limits.is_worse(scores, progress.best):
            return False
        self._checkpointer.wait()
        state.best = {}  # so that it is not held twice
        state.best = jax.tree.map(np.array, state.weights["average"])
        progress.best = scores
        self._unwritten = True
        return True

    def _write_model(self) -> None:
        """Write the best model so far or, without scores, the latest, if a validation has asked for that."""
        if self._unwritten:
            best = self._progress.best
            self._keep(self._state.best if best else self._state.weights["average"], best, final=False)

    def _keep_final(self, scores: Scores | None) -> bool:
        """Write the final model, and say whether these scores have made it the latest one.

        A validation off the schedule leaves no trace in the checkpoint: a run that is stopped and continued must
        choose from the same models as an unbroken one.
        """
        progress = self._progress
        if 2 * progress.streak >= progress.step > 0:
            raise self._diverged(f"the last {counted(progress.streak, 'step')} were not finite")
        latest = scores is None or not self._limits.is_worse(scores, progress.best)
        if latest:
            self._keep(self._state.weights["average"], scores, final=True)
        else:
            self._keep(self._state.best, progress.best, final=True)
        return latest and scores is not None

    def _keep(self, params: Params, scores: Scores | None, *, final: bool) -> None:
        step = self._progress.step
        self._kept = {"step": step, **(scores or {}), "run_ended_at": step if final else None}
        self._checkpointer.keep(params, self._kept)
        self._unwritten = False

    def _save(self) -> None:
        self._write_model()
        self._checkpointer.save(self._progress, self._state.weights, self._state.best, self._bursts.steps.state())
        self._saved_at = self._progress.seconds
        self._has_saved = True
