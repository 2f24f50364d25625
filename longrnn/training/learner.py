"""What the planner and the loop need of a task: a network and its data, and the ways to cut up an update."""

import functools
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from longrnn.config import Config
from longrnn.data.dataset import Dataset
from longrnn.data.shares import Share
from longrnn.errors import LongRNNError
from longrnn.hardware.platforms import Footprint
from longrnn.own_code import name_of
from longrnn.runtime.behaviour import Behaviour
from longrnn.runtime.budget import tree_bytes
from longrnn.runtime.structure import Params
from longrnn.storage import model_folder
from longrnn.training.bursts import Bursts, Fused, Staged
from longrnn.training.optimiser import Updater
from longrnn.training.stopping import Epochs
from longrnn.training.updates import Place, Steps, UpdateShape
from longrnn.training.weight_dropout import WeightDropout

Tally = dict[str, Any]
"""What one process found in its share of the validation data, as JSON."""


class ShapeChooser(Protocol):
    """The ways to cut up a task's update, with formulas for their memory and time."""

    def estimate(self, split: UpdateShape) -> int:
        """The bytes that its largest part takes, by formula."""

    def footprint(self, split: UpdateShape) -> Footprint:
        """The same, on each device and on the host. XLA's analysis does not see the host's share."""

    def warnings(self) -> list[str]:
        """Settings that leave the devices mostly idle."""

    def allows(self, split: UpdateShape) -> bool: ...

    def smallest(self) -> UpdateShape: ...

    def fastest(self, room: float) -> UpdateShape | None: ...

    def seconds(self, split: UpdateShape, matrix_rate: float) -> float: ...


class Learner:
    """A task's network with its data. Making one allocates nothing on the device.

    The planner completes it, by `bursts` and `plan_validation`.
    """

    network: Any
    """A `Structure`."""
    lanes: Epochs
    bursts: Bursts
    growth: float | None = None
    behaviour: Behaviour | None = None
    """What its models record of the user's own network."""

    def __init__(self, config: Config, data: Dataset[Any, Any], place: Place) -> None:
        self.config = config
        self.data = data
        self.place = place
        self.shard_bytes = place.devices.platform.shard_bytes

    @property
    def carry_bytes(self) -> int:
        """What one update leaves for the next."""
        return 0

    @property
    def mask_bytes(self) -> int:
        """The masked weights, and their masked gradient."""
        masked = [self.network.shapes[name] for name in self.network.recurrent_weights]
        return 2 * tree_bytes(masked) if self.config.model.weight_dropout else 0

    @property
    def code_bytes(self) -> int:
        """What its compiled programs may take beyond a tagger's. It is generous, so it shapes advice and no refusal."""
        return 0

    @property
    def uneven(self) -> bool:
        """Whether some updates may take far longer than the typical one."""
        return False

    def splits(self) -> ShapeChooser:
        raise NotImplementedError

    def initial_params(self) -> Params:
        """The weights that a run begins with, unless it has an earlier model's."""
        return self.network.initial(self.config.optimiser.seed)

    def make_steps(self, split: UpdateShape) -> Steps:
        """The steps that take each update's gradient in this shape."""
        raise NotImplementedError

    def make_bursts(self, split: UpdateShape, updater: Updater, *, fusing: bool = True) -> Bursts:
        """What takes the updates in this shape. With `fusing`, each is one call if it can be."""
        rate = self.config.model.weight_dropout
        if rate and not self.network.recurrent_weights:
            raise LongRNNError(f"--weight-dropout is {rate}, but the network has none of longrnn's own cells. Drop it.")
        dropout = WeightDropout(tuple(self.network.recurrent_weights), rate) if rate else WeightDropout()
        steps = self.make_steps(split)
        if fusing and steps.gradients and self.place.cluster.count == 1:
            return Fused(steps, updater, dropout)
        return Staged(steps, updater, dropout, self.config.optimiser.seed)

    def plan_validation(self, room: int) -> int:
        """Compile it to fit in `room` if it can, and give the bytes that it takes."""
        return self._plan_validation(self._share, room) if self._share else 0

    def tally(self, params: Params) -> Tally | None:
        """Run this process's share of the validation data, if it has one. It waits for no other process."""
        return self._tally(self._share, params) if self._share else None

    def scores(self, tallies: list[Tally | None]) -> dict[str, Any] | None:
        """Scores, or None if there is no validation data. All but `details`, which is for the report, are floats."""
        return self._scores([tally for tally in tallies if tally]) if self.data.valid else None

    def save_model(self, folder: Path, params: Params, training: dict[str, Any]) -> None:
        """Write a model folder with these weights, and with what `training` says of them."""
        config = self.config
        own = config.own.network
        if own:
            tensors = {name: np.asarray(array, order="C") for name, array in params.items()}
        else:
            tensors = model_folder.to_tensors(params)
        parts = config.data.task, config.model, self.data.encoder, self.data.scheme, config.reading
        name = name_of(own) if own else None
        model_folder.save(folder, model_folder.Stored(*parts, tensors, training, self.growth, name, self.behaviour))

    @functools.cached_property
    def _share(self) -> Share | None:
        cluster = self.place.cluster
        return Share.of(self.data.valid, cluster.index, cluster.count) if self.data.valid else None

    def _plan_validation(self, share: Share, room: int) -> int:
        raise NotImplementedError

    def _tally(self, share: Share, params: Params) -> Tally:
        raise NotImplementedError

    def _scores(self, tallies: list[Tally]) -> dict[str, Any]:
        raise NotImplementedError
