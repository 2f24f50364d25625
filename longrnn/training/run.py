"""A run from its data to its model: plan it, then start it, resume it, or find it finished."""

import contextlib
import dataclasses
import logging
import os
import time
from typing import Any

import jax
import jaxlib

import longrnn
from longrnn.config import Config
from longrnn.data.dataset import Dataset
from longrnn.data.packing import Shape
from longrnn.errors import DoesNotFitError, LongRNNError
from longrnn.processes.cluster import Cluster
from longrnn.runtime.budget import allocation_failures
from longrnn.runtime.sharding import Devices
from longrnn.storage import checkpoints, model_folder
from longrnn.storage.checkpoint_folder import peek
from longrnn.storage.run_folder import RunFolder
from longrnn.storage.tensorboard import board
from longrnn.system import allocator
from longrnn.system.host import thread_count
from longrnn.system.units import format_size
from longrnn.training.checkpointer import Checkpointer
from longrnn.training.learner import Learner
from longrnn.training.loop import Loop
from longrnn.training.optimiser import Updater
from longrnn.training.planner import POOL, SAVING, Planner
from longrnn.training.progress import Listener, Plan
from longrnn.training.stopping import GOING_ON, Limits, Progress
from longrnn.training.updates import Place, UpdateShape
from longrnn.training.warm_start import Start

log = logging.getLogger(__name__)


class Run:
    def __init__(
        self,
        learner: type[Learner],
        config: Config,
        data: Dataset[Any, Any],
        base: model_folder.Stored | None,
        cluster: Cluster,
        peak_before: int,
    ) -> None:
        self._config = config
        self._cluster = cluster
        self._peak_before = peak_before
        devices = Devices(config.machine.devices)
        self._task = learner(config, data, Place(devices, cluster))
        self._updater = Updater(config.optimiser, devices)
        self._start = Start(self._task, base)
        valid_positions = data.valid.positions if data.valid else 0
        self._limits = Limits.of(config.stopping, self._task.lanes, data.train.positions, valid_positions)

    def plan(self, record: dict[str, Any] | None = None) -> Plan:
        """Given a checkpoint's record, its split is kept while it fits."""
        if not record:
            self._start.vectors()
        split = record and record["setup"]["split"]
        preferred = UpdateShape([Shape(*shape) for shape in split["shapes"]], split["remat"]) if split else None
        plan, self._split = Planner(self._task, self._updater, self._limits, self._peak_before).plan(preferred)
        return plan

    def prepare(self, folder: RunFolder, listener: Listener) -> bool:
        """Plan, and say whether there is anything left to do. Writes nothing."""
        cluster = self._cluster
        start = time.monotonic()
        record = cluster.leading(peek(folder.checkpoints) if cluster.leads else None)
        reason = record and self._limits.reached(Progress(**record["progress"]))
        if record and reason and cluster.leading(cluster.leads and _ended(folder, record)):
            log.info(f"{folder.name} is already finished, after {reason}. {GOING_ON}")
            return False
        with cluster.together():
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
            "compiler options": self._task.place.devices.platform.compiler_options(),
            "XLA_FLAGS": os.environ.get("XLA_FLAGS", ""),
            "versions": {"longrnn": longrnn.__version__, "jax": jax.__version__, "jaxlib": jaxlib.__version__},
        }
        if self._cluster.leads:
            folder.note("plan", dataclasses.asdict(self._plan))
        advice = "Run the same command with a smaller --memory: it resumes from the last checkpoint."
        with (
            allocation_failures(f"the plan was {format_size(self._plan.peak_bytes)}", advice),
            self._checkpoints(folder) as saver,
            contextlib.ExitStack() as stack,
        ):
            keeper = Checkpointer(folder, saver, self._task.save_model, setup)
            slow = self._plan.seconds_per_step > 0.5 or self._task.uneven
            loop = Loop(self._task, self._updater, self._limits, self._config, self._cluster, keeper, listener, slow)
            self._begin(loop, saver, folder, setup)
            if saver and self._config.stopping.tensorboard:
                keeper.board = stack.enter_context(board(folder.path / "tensorboard", loop.progress.step))
            with allocator.pool(self._plan.breakdown.get(POOL, 0), self._plan.breakdown.get(SAVING, 0)):
                loop.run()
        with self._cluster.together():  # so that none goes on before the model is written
            if self._cluster.leads:
                folder.publish()

    def _checkpoints(self, folder: RunFolder) -> contextlib.AbstractContextManager[checkpoints.Checkpoints | None]:
        if not self._cluster.leads:
            return contextlib.nullcontext()
        return checkpoints.Checkpoints(folder.checkpoints, folder.publish)

    def _begin(
        self, loop: Loop, saver: checkpoints.Checkpoints | None, folder: RunFolder, setup: dict[str, Any]
    ) -> None:
        had_one = bool(saver) and folder.had_checkpoint()
        with self._cluster.together():
            arrays, record = (saver and saver.latest()) or ({}, None)
        if not (record := self._cluster.leading(record)):
            if had_one:
                folder.set_model_aside()
            loop.start(self._start.params())
            return
        log.info(f"Resuming from step {record['progress']['step']:,}.")
        if changes := [f"{k} ({v} before, {setup[k]} now)" for k, v in record["setup"].items() if v != setup[k]]:
            log.warning(f"This will match an unbroken run only to rounding. Changed: {'; '.join(changes)}.")
        loop.resume(self._task.network.shapes, self._cluster.leading_arrays(arrays), record)


def _ended(folder: RunFolder, record: dict[str, Any]) -> bool:
    """Whether the model folder is whole, and is the one chosen when the run ended at this checkpoint."""
    try:
        return not record["progress"].get("unfinished") and bool(
            model_folder.load(folder.model).training["run_ended_at"] == record["progress"]["step"]
        )
    except LongRNNError:
        return False
