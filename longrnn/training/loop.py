"""The training loop. It knows a task only by the `Task` protocol, and reports only through a `Listener`."""

import contextlib
import dataclasses
import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.config import Config
from longrnn.errors import RunError, Stopped
from longrnn.nn.network import Params
from longrnn.stitch.gradients import Totals, zero_totals
from longrnn.training.checkpoints import Checkpoints, fill, named_arrays
from longrnn.training.events import Listener
from longrnn.training.optimiser import Updater, learning_rate, weight_names
from longrnn.training.run_folder import RunFolder
from longrnn.training.stopping import Limits, Progress

LOG_EVERY = 50
SAVE_SECONDS = 300
_SCORES = ("loss", "accuracy", "precision", "recall", "f1", "macro_f1")

log = logging.getLogger(__name__)


class Steps(Protocol):
    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, int]:
        """Add the step's summed loss and gradient to `totals`, and give the number of positions in the sum."""

    def state(self) -> Any:
        """A pytree of host arrays: whatever one step leaves for the next."""

    def restore(self, state: Any) -> None: ...


class Task(Protocol):
    @property
    def steps(self) -> Steps: ...

    def validate(self, params: Params) -> dict[str, Any] | None:
        """Scores, or None if there is no validation data."""

    def save_model(self, folder: Path, params: Params, training: dict[str, Any]) -> None: ...


@dataclasses.dataclass
class Loop:
    task: Task
    updater: Updater
    limits: Limits
    config: Config
    folder: RunFolder
    checkpoints: Checkpoints
    listener: Listener
    setup: dict[str, Any]
    """The plan and the versions, which each checkpoint records."""

    def start(self, params: Params) -> None:
        self.weights, self.progress = jax.device_put(self.updater.initial(params)), Progress()
        self.best: Params = {}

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
        self.weights = {name: jax.tree.map(jnp.array, tree["weights"].pop(name)) for name in template["weights"]}

    def run(self) -> None:
        progress, totals, pending = self.progress, zero_totals(self.weights["params"]), None
        self.folder.rewind_metrics(progress.step)
        reason = self.limits.reached(progress)
        if reason:  # killed before its model was written, or its limit was lowered
            self._keep_final(self._validate())
        self._origin = time.monotonic() - progress.seconds
        self._saved_at, self._pace = progress.seconds, (progress.seconds, progress.positions)
        with _signals() as received:
            while not reason:
                totals, count = self.task.steps.add_gradients(totals, self.weights["params"], progress.step)
                self.weights, totals, figures = self.updater.apply(self.weights, totals, count, progress.step)
                progress.step += 1
                # Waiting for the previous step, not this one, keeps the device busy and its queue short.
                self._absorb(pending)
                pending, signalled = (figures, count), list(received)
                if signalled or self._due() or self.limits.reached(progress):
                    self._absorb(pending)
                    pending, reason = None, self._pause(must_save=bool(signalled))
                if signalled and not reason:
                    raise Stopped(signalled[0], progress.step)
                self.listener.advanced(progress.step, self.limits.share_done(progress))
        self.checkpoints.wait()
        self.listener.finished(reason, self._kept)
        if self._still_improving:
            log.warning("The model was still improving at the end. Raise the limit, and run the same command again.")

    def _absorb(self, pending: tuple[Any, int] | None) -> None:
        if pending:
            loss, self._norm = np.asarray(pending[0]).tolist()
            if not math.isfinite(loss + self._norm):
                loss /= max(1, pending[1])
                raise RunError(
                    f"Training diverged by step {self.progress.step:,}: the loss is {loss:.3g} and the "
                    f"gradient's norm {self._norm:.3g}. Nothing of that was saved. "
                    f"Try a --lr below {self.config.optimiser.lr:g}."
                )
            self.progress.loss += loss
            self.progress.positions += pending[1]
        self.progress.seconds = time.monotonic() - self._origin

    def _due(self) -> set[str]:
        step, stopping = self.progress.step, self.config.stopping
        periods = {
            "log": LOG_EVERY,
            "validate": self.limits.eval_every,
            "save": stopping.save_every or self.limits.eval_every,
        }
        late = not stopping.save_every and self.progress.seconds - self._saved_at >= SAVE_SECONDS
        return {job for job, period in periods.items() if step % period == 0} | ({"save"} if late else set())

    def _pause(self, *, must_save: bool) -> str | None:
        """Validate, log and save as is due after this step. Gives the reason if the run is over."""
        progress, due, row = self.progress, self._due(), self._row()
        scores = self._validate() if "validate" in due else None
        improved = scores is not None and self.limits.is_better(scores, progress.best)
        if improved:
            self.best, progress.best, progress.worse = jax.tree.map(np.array, self.weights["average"]), scores, 0
            self._keep(self.best, progress.best, final=False)
        elif scores:
            progress.worse += 1
        elif "validate" in due:
            self._keep(self.weights["average"], None, final=False)
        progress.seconds = time.monotonic() - self._origin
        if reason := self.limits.reached(progress):
            scores = scores or self._validate()
            improved |= self._keep_final(scores)
        if reason or due & {"log", "validate"}:
            row |= {f"valid_{name}": scores[name] for name in _SCORES} if scores else {}
            self.folder.log(row)
            progress.loss, progress.positions = 0.0, 0
            if reason or "validate" in due:
                self.listener.evaluated(row, improved)
        if reason or must_save or "save" in due:
            self._save()
        if not progress.positions:
            self._pace = time.monotonic() - self._origin, 0
        return reason

    def _row(self) -> dict[str, Any]:
        progress, (since, positions) = self.progress, self._pace
        return {
            "step": progress.step,
            "epoch": self.limits.lanes.epoch(progress.step - 1) + 1,
            "loss": progress.loss / max(1, progress.positions),
            "gradient_norm": self._norm,
            "lr": learning_rate(self.config.optimiser, progress.step - 1),
            "positions_per_second": round((progress.positions - positions) / (progress.seconds - since), 1),
            "seconds": round(progress.seconds, 3),
        }

    def _validate(self) -> dict[str, Any] | None:
        scores = self.task.validate(self.weights["average"])
        return scores and {"step": self.progress.step, **{name: scores[name] for name in _SCORES}}

    def _keep_final(self, scores: dict[str, Any] | None) -> bool:
        """Write the final model, and say whether that is the last one.

        A validation off the schedule leaves no trace in the checkpoint: a run that is stopped and continued must
        choose from the same models as an unbroken one.
        """
        last = scores is None or self.limits.is_better(scores, self.progress.best)
        self._keep(*((self.weights["average"], scores) if last else (self.best, self.progress.best)), final=True)
        # The very first validation is the best one by default, and says nothing.
        recent = last or self.progress.step - self._kept["step"] <= self.progress.step / 20
        self._still_improving = recent and scores is not None and self.progress.step > self.limits.eval_every
        return last and scores is not None

    def _keep(self, params: Params, scores: dict[str, Any] | None, *, final: bool) -> None:
        self._kept = {
            "step": self.progress.step,
            **(scores or {}),
            "run_ended_at": self.progress.step if final else None,
        }
        self.checkpoints.wait()  # so that the two copies are never in memory together
        self.task.save_model(self.folder.model, params, self._kept)

    def _save(self) -> None:
        self.checkpoints.wait()
        tree = {"weights": jax.tree.map(np.array, self.weights), "best": self.best, "state": self.task.steps.state()}
        record = {"progress": dataclasses.asdict(self.progress), **self.setup}
        self.checkpoints.save(self.progress.step, named_arrays(tree), record)
        self._saved_at = self.progress.seconds


@contextlib.contextmanager
def _signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, to act on them between steps. A second one acts as it would have."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: handler for number in numbers if (handler := signal.getsignal(number)) is not None}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def receive(number: int, _: object) -> None:
        received.append(number)
        restore()

    for number in previous:
        signal.signal(number, receive)
    try:
        yield received
    finally:
        restore()
