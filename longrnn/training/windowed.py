"""Training for tasks that have an output at each position."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from longrnn.config import Config
from longrnn.data.corpus import Corpus
from longrnn.data.dataset import Dataset
from longrnn.data.encoders.base import InputNoise, NoiseOfIds, NoNoise
from longrnn.data.lanes import TrainingLanes
from longrnn.data.shares import Share
from longrnn.nn.heads import Classes, Head
from longrnn.runtime.engine import Engine, Gives, Group
from longrnn.runtime.network import Network, sizes_of
from longrnn.runtime.structure import Params
from longrnn.training.learner import Learner
from longrnn.training.mixing import require_no_mixing
from longrnn.training.own_metrics import Pair, Pairs
from longrnn.training.truncated import truncated
from longrnn.training.update_shapes import DocumentSplits, Splits, TruncatedSplits
from longrnn.training.updates import Place, Steps, UpdateShape
from longrnn.training.whole_documents import WholeDocuments


class WindowedLearner(Learner):
    """A learner whose network has an output at each position, so that documents of any length go in windows."""

    network: Network
    lanes: TrainingLanes
    gives: Gives

    def __init__(self, config: Config, data: Dataset[Any, Any], place: Place) -> None:
        super().__init__(config, data, place)
        sizes = sizes_of(data.encoder, data.scheme)
        machine = config.machine
        network = functools.partial(self._network_class(), config.model, sizes, machine.kernel, own=config.own.network)
        head = self._head()
        self.network = network(machine.dtype, head=head, labelled_share=self._labelled_share)
        stride = self.network.stride
        noise: InputNoise = data.encoder.noise(data.noise) if data.noise.any() else NoNoise()
        if data.encoder.side and data.noise.any():
            noise = NoiseOfIds(noise, np.zeros(data.encoder.spec.width, np.int32))
        batches = stride.in_steps(config.batches)
        self.lanes = TrainingLanes(head.with_targets(data.train), noise, stride, batches, config.optimiser.seed)
        self._longest = int(stride.steps(data.counts["train"].lengths["max"] + stride.length - 1))
        """In steps, however they are shifted."""
        self._pairs = Pairs(config.task, data.scheme, config.own.metrics)
        self.engine = Engine(network(head=head.for_inference()), place.devices, self.gives)

    def _network_class(self) -> type[Network]:
        return Network

    def splits(self) -> Splits:
        if self.config.batches.bptt == "full":
            return DocumentSplits(self.network, self.lanes, self.config.machine, self.place, self._longest)
        return TruncatedSplits(self.network, self.lanes, self.config.machine, self.place)

    def make_steps(self, split: UpdateShape) -> Steps:
        if self.config.own.network or self.config.own.loss:
            self.network.shared("mixing", lambda: require_no_mixing(self.network, self.place.devices))
        if self.config.batches.bptt == "full":
            return WholeDocuments(self.network, self.lanes, split, self.place, self._longest, self.shard_bytes)
        return truncated(self.network, self.lanes, split, self.place, self.shard_bytes)

    def plan_validation(self, share: Share, room: int) -> int:
        self._valid = self._as_engine_input(share.corpus)
        self._schedule = self.engine.schedule(self._valid, room, self.config.machine.window)
        return self._schedule.bytes

    def take_pairs(self) -> list[Pair]:
        found = self._pairs.found
        self._pairs.found = []
        return found

    def _validation_outputs(self, params: Params) -> Iterator[Group]:
        """Run the network on its share of the validation data."""
        return self._pairs.noting(self.engine.run(params, self._valid, self._schedule), self._valid)

    @property
    def _labelled_share(self) -> float:
        """The targets for each position of the training data. Gaps in classes are counted on each track."""
        train = self.data.train
        assert train.targets is not None
        tracks = 1 if train.targets.dtype.kind == "f" else math.prod(train.targets.shape)
        return (1 - train.gaps / (tracks * train.positions)) / self.positions_of_a_target

    def _as_engine_input(self, corpus: Corpus) -> Corpus:
        """Give the validation data as the engine takes it."""
        return corpus

    def _head(self) -> Head:
        """Say what the network's scores mean in training."""
        return Classes(self.config.own.loss, self.config.model.label_smoothing)
