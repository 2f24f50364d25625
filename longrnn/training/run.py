"""A run from its data to its model: plan it, then start it, resume it, or find it finished."""

import dataclasses
import logging
import os
import time
from typing import Any

import jax
import jaxlib
import numpy as np

import longrnn
from longrnn.config import Config
from longrnn.data.dataset import Dataset
from longrnn.errors import DoesNotFitError, LongRNNError
from longrnn.kernels.choice import training_dtype
from longrnn.own_code import BUILT_IN_ONLY, name_of
from longrnn.processes.cluster import Cluster
from longrnn.runtime.behaviour import behaviour_of
from longrnn.runtime.budget import allocation_failures, settled
from longrnn.runtime.sharding import Devices
from longrnn.storage import checkpoints, model_folder
from longrnn.storage.run_folder import RunFolder
from longrnn.system import allocator
from longrnn.system.files import Json
from longrnn.system.host import thread_count
from longrnn.system.units import format_size
from longrnn.training.callbacks import with_own_metric
from longrnn.training.checkpointer import Checkpointer
from longrnn.training.fingerprints import check_network, check_resume, describe_network
from longrnn.training.learner import Learner
from longrnn.training.loop import Loop, TrainingState
from longrnn.training.planner import LONG_UPDATE_SECONDS, POOL, SAVING, Planner
from longrnn.training.progress import Listener, Plan
from longrnn.training.stopping import GOING_ON, Limits, Progress
from longrnn.training.updates import Place, UpdateShape
from longrnn.training.warm_start import Start

_OWN_CODE = "own_code"
"""The entry of a checkpoint's record that has the fingerprints of the user's optimiser and schedule."""
_NETWORK = "network"
"""The entry of a checkpoint's setup that describes a network with any of the user's code in it."""

log = logging.getLogger(__name__)


class Run:
    """One training run on prepared data. Either `plan` it, or `prepare` it and then `train` it."""

    def __init__(
        self,
        learner: type[Learner],
        config: Config,
        data: Dataset[Any, Any],
        base: model_folder.Stored | None,
        cluster: Cluster,
        peak_before: int,
        excerpt: str | None = None,
    ) -> None:
        self._config = config
        self._cluster = cluster
        self._peak_before = peak_before
        self._excerpt = excerpt
        self._task = learner(config, data, Place(Devices(config.machine.devices), cluster))
        self._network_entry: dict[str, object] = {}
        self._start = Start(self._task, base)
        valid_positions = data.valid.positions if data.valid else 0
        self._limits = Limits.of(config.stopping, self._task.lanes, data.train.positions, valid_positions)

    def plan(self, record: Json | None = None) -> Plan:
        """Plan the memory and compile the programs. Given a checkpoint's record, its split is kept while it fits."""
        self._check_own_code(record)
        return self._planned(record)

    def prepare(self, folder: RunFolder, listener: Listener, record: Json | None) -> bool:
        """Plan, and say whether there is anything left to do. Writes nothing.

        `record` is that of the folder's latest checkpoint, in the leading process.
        """
        cluster = self._cluster
        start = time.monotonic()
        record = cluster.leading(record)
        with cluster.together():
            self._check_own_code(record)
        if fingerprints := self._task.updater.fingerprints:
            cluster.require_same({keyword: str(each) for keyword, each in fingerprints.items()}, {})
        reason = record and self._limits.reached(Progress(**record["progress"]))
        if record and reason and cluster.leading(cluster.leads and _ended(folder, record)):
            log.info(f"{folder.name} is already finished, after {reason}. {GOING_ON}")
            return False
        with cluster.together():
            if cluster.leads:
                self._describe_network()
            if not self._planned(record).fits:
                raise DoesNotFitError(self._plan.advice)
        listener.planned(self._plan, time.monotonic() - start)
        return True

    def train(self, folder: RunFolder, listener: Listener) -> BaseException | None:
        """Train as planned, from the start or from the latest checkpoint.

        If a callback has raised an error, the run is saved and the error is given, for the caller to raise where
        nothing takes it for a full disk or a lack of memory.
        """
        plan = self._plan
        task = self._task
        if self._cluster.leads:
            folder.note("plan", dataclasses.asdict(plan))
        about: dict[str, object] = {"setup": self._setup() | self._network_entry}
        if fingerprints := task.updater.fingerprints:
            about[_OWN_CODE] = {keyword: dataclasses.asdict(each) for keyword, each in fingerprints.items()}
        slow = plan.seconds_per_step > LONG_UPDATE_SECONDS or self._planner.splits.uneven
        advice = "Run the same command with a smaller --memory: it resumes from the last checkpoint."
        with allocation_failures(f"the plan was {format_size(plan.peak_bytes)}", advice):
            state = self._begin(folder)
            pool = allocator.pool(plan.breakdown.get(POOL, 0), plan.breakdown.get(SAVING, 0))
            with Checkpointer(folder, task, about, state.progress) as checkpointer, pool:
                error = Loop(task, self._planner.bursts, self._limits, state, checkpointer, listener, slow=slow).run()
        with self._cluster.together():  # so that none goes on before the model is written
            if self._cluster.leads:
                folder.publish()
        return error

    def _check_own_code(self, record: Json | None) -> None:
        """Refuse the user's code if it cannot work or is not the checkpoint's."""
        given = self._task.updater.fingerprints
        if record:
            check_resume(record.get(_OWN_CODE, {}), given)
        if record and _NETWORK in record["setup"]:
            check_network(record["setup"][_NETWORK], self._task.network)

    def _describe_network(self) -> None:
        """Measure the user's code for checkpoints and models, before training takes the memory."""
        own = self._config.own
        if own.network or own.loss:
            self._network_entry = {_NETWORK: describe_network(self._task.network)}
        if own.network:
            behaviour_of(self._task.network, training=False)  # which the network remembers

    def _planned(self, record: Json | None) -> Plan:
        if not record:
            self._start.vectors()
        self._planner = Planner(self._task, self._limits, self._peak_before)
        plan = self._planner.plan(UpdateShape.restored(record["setup"]["split"]) if record else None)
        own = self._config.own
        named = {"network": own.network, "loss": own.loss, "metric": own.metric}
        settings = {  # with the user's code in place of those that it has replaced
            **plan.settings,
            **dict.fromkeys([*own.replaced_settings(), *(BUILT_IN_ONLY if own.network else ())]),
            **{keyword: f"own ({name_of(code)})" for keyword, code in named.items() if code is not None},
            **{f"network_args.{name}": value for name, value in own.network_args.items()},
            **({"metrics": list(own.metrics)} if own.metrics else {}),
            **{keyword: str(fingerprint) for keyword, fingerprint in self._task.updater.fingerprints.items()},
        }
        if (own.metric is not None or own.metrics) and not self._task.data.valid:
            plan.warnings.append("There is no validation data, so your metric is never called.")
        self._plan = dataclasses.replace(plan, settings=settings, excerpt=self._excerpt)
        return self._plan

    def _setup(self) -> dict[str, object]:
        """Give what a resumed run must share with this one, beside its settings, to get the same bits."""
        return {
            "split": self._planner.split.described(),
            "device": self._plan.device,
            "dtype": self._config.machine.dtype,
            "threads": thread_count(),
            "compiler options": self._task.place.devices.platform.compiler_options(),
            "XLA_FLAGS": os.environ.get("XLA_FLAGS", ""),
            "versions": {"longrnn": longrnn.__version__, "jax": jax.__version__, "jaxlib": jaxlib.__version__},
        }

    def _begin(self, folder: RunFolder) -> TrainingState:
        """Make the state before the first step, or take it from the latest whole checkpoint."""
        task = self._task
        cluster = self._cluster
        with cluster.together():
            arrays, record = _latest(folder) if cluster.leads else ({}, {})
        if not (record := cluster.leading(record)):
            return TrainingState(settled(task.updater.initial(self._start.params())))
        progress = Progress(**record["progress"])
        log.info(f"Resuming from step {progress.step:,}.")
        before = record["setup"]
        changed = {name: now for name, now in self._setup().items() if before[name] != now}
        if changes := [f"{name} ({before[name]} before, {now} now)" for name, now in changed.items()]:
            log.warning(f"This will match an unbroken run only to rounding. Changed: {'; '.join(changes)}.")
        steps = self._planner.bursts.steps
        arrays = cluster.leading_arrays(arrays)
        best = task.network.shapes if progress.best else {}
        tree = checkpoints.fill({"weights": task.updater.shapes, "best": best, "state": steps.state()}, arrays)
        arrays.clear()  # so that each is freed once it is on the devices
        steps.restore(tree["state"])
        if progress.best:  # the metric may be another than before
            progress.best = with_own_metric(progress.best, self._config.own.metric, cluster)
        return TrainingState(task.updater.restored(tree["weights"]), tree["best"], progress)


def in_precision(config: Config, record: Json | None, cluster: Cluster) -> Config:
    """Give the settings with `--dtype auto` settled: as in the leader's checkpoint, or else the devices' fastest."""
    dtype = record["setup"]["dtype"] if record and config.machine.dtype == "auto" else training_dtype(config.machine)
    return dataclasses.replace(config, machine=dataclasses.replace(config.machine, dtype=cluster.leading(dtype)))


def _latest(folder: RunFolder) -> tuple[dict[str, np.ndarray], Json]:
    """Read the latest whole checkpoint. If all are damaged, the model is set aside before training replaces it."""
    had_one = folder.had_checkpoint()
    found = checkpoints.latest(folder.checkpoints)
    if had_one and not found:
        folder.set_model_aside()
    return found or ({}, {})


def _ended(folder: RunFolder, record: Json) -> bool:
    """Say whether the model folder is whole, and is the one chosen when the run ended at this checkpoint."""
    try:
        return not record["progress"].get("unfinished") and bool(
            model_folder.load(folder.model).training["run_ended_at"] == record["progress"]["step"]
        )
    except LongRNNError:
        return False
