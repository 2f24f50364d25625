"""What the planner and the loop need of a task: a network and its data, its updates, and its validation."""

import functools
from abc import ABC, abstractmethod
from typing import Any

from longrnn.config import Config
from longrnn.data.dataset import Dataset
from longrnn.data.shares import Share
from longrnn.own_code import Scores
from longrnn.runtime.structure import Params
from longrnn.system.files import Json
from longrnn.training.optimiser import Updater
from longrnn.training.own_metrics import Pair
from longrnn.training.stopping import Epochs
from longrnn.training.update_shapes import Splits
from longrnn.training.updates import Place, Steps, UpdateShape

Tally = Json
"""What one process found in its share of the validation data, as JSON."""


class Learner(ABC):
    """A task's network with its data. Making one allocates nothing on the device."""

    network: Any
    """A `Structure`, whose class can also build the network `of_stored` models."""
    lanes: Epochs
    growth: float | None = None
    """What its models store as `Stored.growth`."""
    documents_together = 1
    """Every so many documents are validated by one process."""

    def __init__(self, config: Config, data: Dataset[Any, Any], place: Place) -> None:
        self.config = config
        self.data = data
        self.place = place
        self.shard_bytes = place.devices.platform.shard_bytes

    @functools.cached_property
    def updater(self) -> Updater:
        """The optimiser of its weights. Making it refuses a user's that cannot work."""
        return Updater(self.config.optimiser, self.place.devices, self.network.shapes, self.config.own)

    @functools.cached_property
    def share(self) -> Share | None:
        """This process's part of the validation data, if it has one."""
        if not self.data.valid:
            return None
        cluster = self.place.cluster
        return Share.of(self.data.valid, cluster.index, cluster.count, self.documents_together)

    @property
    def positions_of_a_target(self) -> float:
        """The positions that training reads for each one that has a loss, by which its speed is told."""
        return 1

    def initial_params(self) -> Params:
        """Give the weights that a run begins with, unless it has an earlier model's."""
        return self.network.initial(self.config.optimiser.seed)

    def inherited_params(self, params: Params) -> Params:
        """Give the weights that a run begins with, from those that it has taken from an earlier model."""
        return params

    def take_pairs(self) -> list[Pair]:
        """Give up what the last `tally` has kept for a script's metrics."""
        return []

    @abstractmethod
    def splits(self) -> Splits:
        """Give the ways to cut up an update."""

    @abstractmethod
    def make_steps(self, split: UpdateShape) -> Steps:
        """Make what takes each update's gradient in this shape."""

    @abstractmethod
    def plan_validation(self, share: Share, room: int) -> int:
        """Compile the validation of its share to fit in `room` if it can, and give the bytes that it takes."""

    @abstractmethod
    def tally(self, share: Share, params: Params) -> Tally:
        """Validate its share, without waiting for any other process."""

    @abstractmethod
    def scores(self, tallies: list[Tally]) -> Scores:
        """Join the tallies of all shares. All scores but `details`, which is for the report, are floats."""
