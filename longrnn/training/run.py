"""A run from its data to its model: plan it, then start it, resume it, or find it finished."""

import logging
import time
from typing import Any

import jax
import jaxlib

import longrnn
from longrnn import allocator
from longrnn.config import Config
from longrnn.data.dataset import Dataset
from longrnn.data.packing import Shape
from longrnn.device import allocation_failures
from longrnn.errors import DoesNotFitError, LongRNNError
from longrnn.inference import store
from longrnn.kernels.native import thread_count
from longrnn.sizes import format_size
from longrnn.training import checkpoints
from longrnn.training.events import Listener, Plan
from longrnn.training.loop import Loop
from longrnn.training.optimiser import Updater
from longrnn.training.planner import POOL, SAVING, Planner
from longrnn.training.run_folder import RunFolder
from longrnn.training.steps import Split
from longrnn.training.stopping import Limits, Progress
from longrnn.training.tagging import Tagging

log = logging.getLogger(__name__)


class Run:
    def __init__(self, config: Config, data: Dataset, peak_before: int) -> None:
        self._config, self._peak_before = config, peak_before
        self._task, self._updater = Tagging(config, data), Updater(config.optimiser)
        valid_positions = data.valid.positions if data.valid else 0
        self._limits = Limits.of(config.stopping, self._task.lanes, data.train.positions, valid_positions)

    def plan(self, record: dict[str, Any] | None = None) -> Plan:
        """Given a checkpoint's record, its split is kept while it fits."""
        split = record and record["setup"]["split"]
        preferred = Split([Shape(*shape) for shape in split["shapes"]], split["remat"]) if split else None
        plan, self._split = Planner(self._task, self._updater, self._limits, self._peak_before).plan(preferred)
        return plan

    def prepare(self, folder: RunFolder, listener: Listener) -> bool:
        """Plan, and say whether there is anything left to do. Writes nothing."""
        record, start = checkpoints.peek(folder.checkpoints), time.monotonic()
        if record and (reason := self._limits.reached(Progress(**record["progress"]))) and _ended(folder, record):
            log.info(f"{folder.path} is already finished, after {reason}. Raise a limit to go on.")
            return False
        self._plan = self.plan(record)
        if not self._plan.fits:
            raise DoesNotFitError(self._plan.advice)
        listener.planned(self._plan, time.monotonic() - start)
        return True

    def train(self, folder: RunFolder, listener: Listener) -> None:
        setup = {
            "split": {"shapes": [list(shape) for shape in self._split.shapes], "remat": self._split.remat},
            "device": self._plan.device,
            "threads": thread_count(),
            "versions": {"longrnn": longrnn.__version__, "jax": jax.__version__, "jaxlib": jaxlib.__version__},
        }
        advice = "Run the same command with a smaller --memory: it resumes from the last checkpoint."
        with (
            allocation_failures(f"the plan was {format_size(self._plan.peak_bytes)}", advice),
            checkpoints.Checkpoints(folder.checkpoints) as saver,
        ):
            loop = Loop(
                self._task, self._updater, self._limits, self._config, folder, saver, listener, {"setup": setup}
            )
            if latest := saver.latest():
                arrays, record = latest
                log.info(f"Resuming from step {record['progress']['step']:,}.")
                if changes := [
                    f"{k} ({v} before, {setup[k]} now)" for k, v in record["setup"].items() if v != setup[k]
                ]:
                    log.warning(f"This will match an unbroken run only to rounding. Changed: {'; '.join(changes)}.")
                loop.resume(self._task.network.shapes, arrays, record)
            else:
                loop.start(self._task.network.initial(self._config.optimiser.seed))
            with allocator.pool(self._plan.breakdown.get(POOL, 0), self._plan.breakdown.get(SAVING, 0)):
                loop.run()


def _ended(folder: RunFolder, record: dict[str, Any]) -> bool:
    """Whether the model folder is whole, and is the one chosen when the run ended at this checkpoint."""
    try:
        return bool(store.load(folder.model).training["run_ended_at"] == record["progress"]["step"])
    except LongRNNError:
        return False
