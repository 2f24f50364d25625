"""The training loop. It knows only what all tasks have, and reports only through a `Listener`.

Every process runs it, and takes the same decisions: they follow from the step, or from what the cluster agreed.
"""

import dataclasses
import logging
import math
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.config import Config
from longrnn.errors import RunError, Stopped
from longrnn.processes.cluster import Cluster, Vote
from longrnn.runtime.budget import settled
from longrnn.runtime.network import Params
from longrnn.stitch.gradients import Totals, zero_totals
from longrnn.storage.checkpoints import fill
from longrnn.system.units import counted
from longrnn.training.checkpointer import Checkpointer
from longrnn.training.learner import Learner
from longrnn.training.optimiser import Updater, learning_rate, weight_names
from longrnn.training.progress import Listener
from longrnn.training.signals import Signals
from longrnn.training.stopping import GOING_ON, Limits, Progress

LOG_EVERY = 50
MOST_SKIPPED_IN_A_ROW = 20

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Loop:
    task: Learner
    updater: Updater
    limits: Limits
    config: Config
    cluster: Cluster
    keeper: Checkpointer
    listener: Listener
    slow: bool
    """Whether a step takes too long for a signal to wait for it."""

    def start(self, params: Params) -> None:
        self.weights = self.updater.initial(settled(params))
        self.progress = Progress()
        self.best: Params = {}
        settled(self.weights)

    def resume(self, shapes: Params, arrays: dict[str, np.ndarray], record: dict[str, Any]) -> None:
        """`arrays` is emptied, so that the weights are not held twice."""
        self.progress = Progress(**record["progress"])
        template = {
            "weights": dict.fromkeys(weight_names(self.config.optimiser), shapes),
            "best": shapes if self.progress.best else {},
            "state": self.task.steps.state(),
        }
        tree = fill(template, arrays)
        arrays.clear()
        self.task.steps.restore(tree["state"])
        self.best = tree["best"]
        place = self.updater.devices.place
        self.weights = {}
        for name in template["weights"]:
            self.weights[name] = settled(place(jax.tree.map(jnp.array, tree["weights"].pop(name))))

    def run(self) -> None:
        progress = self.progress
        self.keeper.rewind(progress.step - bool(progress.unfinished))
        self._origin = time.monotonic() - progress.seconds
        self._saved_at = progress.seconds
        self._pace = (progress.seconds, progress.positions)
        self._pending: tuple[Any, int, int] | None = None
        with Signals() as self._signals:
            reason = self._pause() if progress.unfinished else self._finish_again()
            totals = zero_totals(self.weights["params"])
            while not reason:
                totals = self._step(totals)
                if self._due() or self.limits.reached(progress):
                    reason = self._pause()
                self.listener.advanced(progress.step, self.limits.share_done(progress))
            self.keeper.wait()
        self.listener.finished(reason, self._kept)
        if progress.skipped:
            log.warning(f"Skipped for a loss or gradient that was not finite: {counted(progress.skipped, 'step')}.")
        if self._still_improving:
            log.warning(f"The model was still improving at the end. {GOING_ON}")

    def _finish_again(self) -> str | None:
        """If the run was killed before its model was written, or its limit has been lowered."""
        if reason := self.limits.reached(self.progress):
            self._keep_final(self._validate())
        return reason

    def _step(self, totals: Totals) -> Totals:
        progress = self.progress
        params = self.weights["params"]

        def gradients() -> tuple[Totals, int]:
            result = self.task.steps.add_gradients(totals, params, progress.step)
            return jax.block_until_ready(result) if self.slow else result

        totals, count = self._signals.attempt(gradients) or (None, 0)  # type: ignore[assignment]
        vote = Vote(self._signals.number, time.monotonic() - self._origin)
        if totals is None and self.cluster.count > 1:
            totals = zero_totals(params)
        totals, vote = self.cluster.add_up(totals, vote)
        if vote.signal:
            raise self._stopped(vote.signal)
        self.task.steps.commit()
        self.weights, totals, figures = self.updater.apply(self.weights, totals, count, progress.step)
        progress.step = progress.step + 1
        progress.seconds = vote.seconds
        self._absorb()  # waiting for the previous step, not this one, keeps the device busy and its queue short
        self._pending = figures, count, progress.step
        return totals

    def _absorb(self) -> None:
        if not self._pending:
            return
        progress = self.progress
        figures, count, step = self._pending
        self._pending = None
        loss, norm, applied = np.asarray(figures).tolist()
        if applied:
            progress.loss = progress.loss + loss
            progress.positions = progress.positions + count
            progress.norm = norm
            progress.streak = 0
            return
        progress.skipped = progress.skipped + 1
        progress.streak = progress.streak + 1
        if progress.skipped == 1:
            log.warning(f"Step {step:,} was skipped: the loss is {loss / max(1, count):.3g}, its gradient {norm:.3g}.")
        if progress.streak >= MOST_SKIPPED_IN_A_ROW:
            raise self._diverged(f"the last {progress.streak} steps were not finite")

    def _diverged(self, problem: str) -> RunError:
        return RunError(
            f"Training diverged by step {self.progress.step:,}: {problem}. Nothing of that was saved. "
            f"Try a --lr below {self.config.optimiser.lr:g}, or a lower --clip-norm, in another --out."
        )

    def _stopped(self, number: int) -> Stopped:
        self._absorb()
        self._save()
        self.keeper.wait()
        return Stopped(number, self.progress.step)

    def _due(self) -> set[str]:
        step = self.progress.step
        stopping = self.config.stopping
        periods = {
            "log": LOG_EVERY,
            "validate": self.limits.eval_every,
            "save": stopping.save_every or self.limits.eval_every,
        }
        late = self.progress.seconds - self._saved_at >= 60 * stopping.save_minutes
        return {job for job, period in periods.items() if step % period == 0} | ({"save"} if late else set())

    def _pause(self) -> str | None:
        """Validate, log and save as is due after this step. Gives the reason if the run is over."""
        self._absorb()
        progress = self.progress
        due = self._due()
        row = self._row()
        if progress.streak:  # these weights may be the cause, and must not replace good ones
            due &= {"log"}
        scheduled = "validate" in due
        progress.unfinished = True
        scores = self._validate() if scheduled or self.limits.reached(progress) else None
        progress.unfinished = False
        improved = scheduled and scores is not None and self.limits.is_better(scores, progress.best)
        if improved:
            self.keeper.wait()
            self.best = {}  # so that it is not held twice
            self.best = jax.tree.map(np.array, self.weights["average"])
            progress.best = scores
            progress.worse = 0
            self._keep(self.best, progress.best, final=False)
        elif scheduled and scores:
            progress.worse += 1
        elif scheduled:
            self._keep(self.weights["average"], None, final=False)
        if reason := self.limits.reached(progress):
            improved |= self._keep_final(scores)
        if reason or due & {"log", "validate"}:
            row |= {f"valid_{name}": value for name, value in (scores or {}).items() if name not in ("step", "details")}
            self.keeper.log(row)
            progress.loss = 0.0
            progress.positions = 0
            if reason or scheduled:
                self.listener.evaluated(row, improved)
        if reason or "save" in due:
            self._save()
        if not progress.positions:
            self._pace = time.monotonic() - self._origin, 0
        return reason

    def _row(self) -> dict[str, Any]:
        progress = self.progress
        since, positions = self._pace
        now = time.monotonic() - self._origin
        return {
            "step": progress.step,
            "epoch": self.limits.lanes.epoch(progress.step - 1) + 1,
            "loss": progress.loss / progress.positions if progress.positions else None,
            "gradient_norm": progress.norm,
            "lr": learning_rate(self.config.optimiser, progress.step - 1),
            "skipped_steps": progress.skipped,
            "positions_per_second": round((progress.positions - positions) / max(1e-9, now - since), 1),
            "seconds": round(now, 3),
        }

    def _validate(self) -> dict[str, Any] | None:
        """Each process scores its share, and all get the same sums. If a signal comes, a resumed run does it again."""
        with self.cluster.together():
            tally = self._signals.attempt(lambda: self.task.tally(self.weights["average"]))
        results = self.cluster.gather((tally, self._signals.number))
        if number := max(number for _, number in results):
            raise self._stopped(number)
        scores = self.task.scores([tally for tally, _ in results])
        scores = scores and {"step": self.progress.step, **scores}
        if scores and not math.isfinite(scores["loss"]):
            raise self._diverged(f"the validation loss is {scores['loss']}")
        return scores

    def _keep_final(self, scores: dict[str, Any] | None) -> bool:
        """Write the final model, and say whether that is the last one.

        A validation off the schedule leaves no trace in the checkpoint: a run that is stopped and continued must
        choose from the same models as an unbroken one.
        """
        progress = self.progress
        if 2 * progress.streak >= progress.step > 0:
            raise self._diverged(f"the last {counted(progress.streak, 'step')} were not finite")
        last = scores is None or self.limits.is_better(scores, progress.best)
        self._keep(*((self.weights["average"], scores) if last else (self.best, progress.best)), final=True)
        # The very first validation is the best one by default, and says nothing.
        recent = progress.step - self._kept["step"] <= progress.step / 20
        self._still_improving = recent and scores is not None and progress.step > self.limits.eval_every
        return last and scores is not None

    def _keep(self, params: Params, scores: dict[str, Any] | None, *, final: bool) -> None:
        step = self.progress.step
        self._kept = {"step": step, **(scores or {}), "run_ended_at": step if final else None}
        self.keeper.keep(params, self._kept)

    def _save(self) -> None:
        self.keeper.save(self.progress, self.weights, self.best, self.task.steps.state())
        self._saved_at = self.progress.seconds
