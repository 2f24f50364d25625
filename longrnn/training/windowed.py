"""Training for tasks that have an output at each position."""

import dataclasses
import functools
from typing import Any, ClassVar

from longrnn.config import Config
from longrnn.data.corpus import Corpus
from longrnn.data.dataset import Dataset
from longrnn.data.lanes import TrainingLanes, filled
from longrnn.data.shares import Share
from longrnn.nn.heads import Classes, Head
from longrnn.runtime.budget import tree_bytes
from longrnn.runtime.engine import Engine, Gives
from longrnn.runtime.network import Network, sizes_of
from longrnn.training.learner import Learner, ShapeChooser
from longrnn.training.mixing import require_no_mixing
from longrnn.training.truncated import truncated
from longrnn.training.update_shapes import UpdateShapes
from longrnn.training.updates import Place, Steps, UpdateShape
from longrnn.training.whole_documents import WholeDocuments


class WindowedLearner(Learner):
    """A learner whose network has an output at each position, so that documents of any length go in windows."""

    network: Network
    network_class: ClassVar[type[Network]] = Network
    lanes: TrainingLanes
    gives: Gives

    def __init__(self, config: Config, data: Dataset[Any, Any], place: Place) -> None:
        super().__init__(config, data, place)
        sizes = sizes_of(data.encoder, data.scheme)
        machine = config.machine
        network = functools.partial(self.network_class, config.model, sizes, machine.kernel, own=config.own.network)
        head = self._head()
        self.network = network(machine.dtype, head=head)
        stride = self.network.stride
        self._in_steps = stride.in_steps(config)
        batches = self._in_steps.flat("batches")
        for_loss = dataclasses.replace(data, train=head.with_targets(data.train))
        self.lanes = TrainingLanes(for_loss, stride, config.optimiser.seed, batches)
        self._longest = int(stride.steps(data.counts["train"].lengths["max"] + stride.length - 1))
        """In steps, however they are shifted."""
        self._carried = 0 if config.batches.bptt == "full" else filled(self.lanes).lanes
        """The lanes whose carries pass from one update to the next. A split may add lanes of padding."""
        self.engine = Engine(network(head=head.for_inference()), place.devices, self.gives)

    @property
    def carry_bytes(self) -> int:
        if not self._carried:
            return 0
        return tree_bytes(self.network.seam_shapes(self._carried)) * (self.config.batches.lookahead + 2)

    @property
    def uneven(self) -> bool:
        return self.config.batches.bptt == "full" and self._longest > 2000

    def splits(self) -> ShapeChooser:
        return UpdateShapes(self.network.costs, self._in_steps, self.lanes, self._longest, self.place)

    def _plan_validation(self, share: Share, room: int) -> int:
        self._schedule = self.engine.schedule(self._valid, room, self.config.machine.window)
        return self._schedule.bytes

    @functools.cached_property
    def _valid(self) -> Corpus:
        assert self._share is not None
        return self._as_engine_input(self._share.corpus)

    def _as_engine_input(self, corpus: Corpus) -> Corpus:
        """The validation data as the engine takes it."""
        return corpus

    def _head(self) -> Head:
        """What the network's scores mean in training."""
        return Classes(self.config.own.loss, self.config.model.label_smoothing)

    def make_steps(self, split: UpdateShape) -> Steps:
        if self.config.own.network or self.config.own.loss:
            self.network.shared("mixing", lambda: require_no_mixing(self.network, self.place.devices))
        if self.config.batches.bptt == "full":
            return WholeDocuments(self.network, self.lanes, split, self.place, self._longest, self.shard_bytes)
        self._carried = split.extent.lanes if split.extent else self.config.batches.batch_size
        return truncated(self.network, self.lanes, split, self.place, self._in_steps.batches, self.shard_bytes)
