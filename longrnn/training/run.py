"""A run from its data to its model: plan it, then start it, resume it, or find it finished."""

import dataclasses
import functools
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
from longrnn.own_code import BUILT_IN_ONLY, name_of
from longrnn.processes.cluster import Cluster
from longrnn.runtime.behaviour import behaviour_of
from longrnn.runtime.budget import allocation_failures
from longrnn.runtime.sharding import Devices
from longrnn.storage import model_folder
from longrnn.storage.run_folder import RunFolder
from longrnn.system import allocator
from longrnn.system.host import thread_count
from longrnn.system.units import format_size
from longrnn.training.checkpointer import Checkpoint, Checkpointer, FolderCheckpointer
from longrnn.training.fingerprints import Fingerprint, check_network, check_resume, describe_network
from longrnn.training.learner import Learner
from longrnn.training.loop import Loop, TrainingState
from longrnn.training.optimiser import Updater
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

    _plan: Plan
    _split: UpdateShape
    """Planning sets these two."""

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
        devices = Devices(config.machine.devices)
        valid_positions = data.valid.positions if data.valid else 0
        self._config = config
        self._cluster = cluster
        self._peak_before = peak_before
        self._excerpt = excerpt
        self._task = learner(config, data, Place(devices, cluster))
        self._updater = Updater(config.optimiser, devices, config.own)
        self._network_entry: dict[str, Any] = {}
        self._start = Start(self._task, base)
        self._limits = Limits.of(config.stopping, self._task.lanes, data.train.positions, valid_positions)

    def plan(self, record: dict[str, Any] | None = None) -> Plan:
        """Plan the memory and compile the programs. Given a checkpoint's record, its split is kept while it fits."""
        self._check_own_code(record)
        return self._planned(record)

    def prepare(self, folder: RunFolder, listener: Listener, record: dict[str, Any] | None) -> bool:
        """Plan, and say whether there is anything left to do. Writes nothing.

        `record` is that of the folder's latest checkpoint, in the leading process.
        """
        cluster = self._cluster
        start = time.monotonic()
        record = cluster.leading(record)
        with cluster.together():
            self._check_own_code(record)
        if self._fingerprints:
            cluster.require_same({keyword: str(each) for keyword, each in self._fingerprints.items()}, {})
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
        if self._cluster.leads:
            folder.note("plan", dataclasses.asdict(plan))
        slow = plan.seconds_per_step > LONG_UPDATE_SECONDS or self._task.uneven
        advice = "Run the same command with a smaller --memory: it resumes from the last checkpoint."
        with (
            allocation_failures(f"the plan was {format_size(plan.peak_bytes)}", advice),
            self._checkpointer(folder) as checkpointer,
        ):
            state = self._begin(checkpointer)
            loop = Loop(self._task, self._updater, self._limits, state, checkpointer, listener, slow=slow)
            with allocator.pool(plan.breakdown.get(POOL, 0), plan.breakdown.get(SAVING, 0)):
                error = loop.run()
        with self._cluster.together():  # so that none goes on before the model is written
            if self._cluster.leads:
                folder.publish()
        return error

    @functools.cached_property
    def _fingerprints(self) -> dict[str, Fingerprint]:
        return self._updater.fingerprints(self._task.network.shapes)

    def _check_own_code(self, record: dict[str, Any] | None) -> None:
        """Refuse the user's code if it cannot work or is not the checkpoint's, and warn if that is in doubt."""
        given = self._fingerprints
        if not record:
            return
        check_resume(record.get(_OWN_CODE, {}), given)
        if stored := record["setup"].get(_NETWORK):
            check_network(stored, self._task.network)

    def _describe_network(self) -> None:
        """Measure the user's code for checkpoints and models, before training takes the memory."""
        own = self._config.own
        if own.network or own.loss:
            self._network_entry = {_NETWORK: describe_network(self._task.network)}
        if own.network:
            self._task.behaviour = behaviour_of(self._task.network, training=False)

    def _planned(self, record: dict[str, Any] | None) -> Plan:
        if not record:
            self._start.vectors()
        preferred = _restored_split(record["setup"]["split"]) if record else None
        plan, self._split = Planner(self._task, self._updater, self._limits, self._peak_before).plan(preferred)
        warnings = list(plan.warnings)
        if self._config.own.metric is not None and not self._task.data.valid:
            warnings.append("There is no validation data, so your metric is never called.")
        settings = plan.settings | self._own_settings()
        self._plan = dataclasses.replace(plan, settings=settings, warnings=warnings, excerpt=self._excerpt)
        return self._plan

    def _own_settings(self) -> dict[str, str | None]:
        """Describe the user's code as settings, in place of those that it has replaced."""
        own = self._config.own
        named = {"network": own.network, "loss": own.loss, "metric": own.metric}
        return {
            **dict.fromkeys(own.replaced_settings()),
            **dict.fromkeys(BUILT_IN_ONLY if own.network else ()),
            **{keyword: f"own ({name_of(code)})" for keyword, code in named.items() if code is not None},
            **{keyword: str(fingerprint) for keyword, fingerprint in self._fingerprints.items()},
        }

    def _setup(self) -> dict[str, Any]:
        """Give what a resumed run must share with this one, beside its settings, to get the same bits."""
        return {
            "split": _described_split(self._split),
            "device": self._plan.device,
            "threads": thread_count(),
            "compiler options": self._task.place.devices.platform.compiler_options(),
            "XLA_FLAGS": os.environ.get("XLA_FLAGS", ""),
            "versions": {"longrnn": longrnn.__version__, "jax": jax.__version__, "jaxlib": jaxlib.__version__},
        }

    def _checkpointer(self, folder: RunFolder) -> Checkpointer:
        if not self._cluster.leads:
            return Checkpointer()
        about = {"setup": self._setup() | self._network_entry}
        if self._fingerprints:
            about[_OWN_CODE] = {keyword: dataclasses.asdict(each) for keyword, each in self._fingerprints.items()}
        return FolderCheckpointer(
            folder,
            self._task.save_model,
            about,
            tensorboard=self._config.stopping.tensorboard,
            has_callbacks=bool(self._config.own.callbacks),
        )

    def _begin(self, checkpointer: Checkpointer) -> TrainingState:
        with self._cluster.together():
            arrays, record = checkpointer.latest()
        record = self._cluster.leading(record)
        if not record:
            return TrainingState.initial(self._start.params(), self._updater)
        log.info(f"Resuming from step {record['progress']['step']:,}.")
        before = record["setup"]
        changed = {name: now for name, now in self._setup().items() if before.get(name, now) != now}
        if changes := [f"{name} ({before[name]} before, {now} now)" for name, now in changed.items()]:
            log.warning(f"This will match an unbroken run only to rounding. Changed: {'; '.join(changes)}.")
        checkpoint = Checkpoint(self._cluster.leading_arrays(arrays), record)
        return TrainingState.restored(checkpoint, self._task, self._updater)


def _described_split(split: UpdateShape) -> dict[str, Any]:
    """Give a split as a checkpoint records it."""
    described = {"shapes": [list(shape) for shape in split.shapes], "remat": split.remat}
    return described | ({"extent": list(split.extent)} if split.extent else {})


def _restored_split(described: dict[str, Any]) -> UpdateShape:
    extent = Shape(*described["extent"]) if "extent" in described else None
    return UpdateShape([Shape(*shape) for shape in described["shapes"]], described["remat"], extent)


def _ended(folder: RunFolder, record: dict[str, Any]) -> bool:
    """Say whether the model folder is whole, and is the one chosen when the run ended at this checkpoint."""
    try:
        return not record["progress"].get("unfinished") and bool(
            model_folder.load(folder.model).training["run_ended_at"] == record["progress"]["step"]
        )
    except LongRNNError:
        return False
