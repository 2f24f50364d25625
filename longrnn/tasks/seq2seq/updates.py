"""The gradient of a batch of pairs, and the ways to cut it up: fewer lanes at a time, and remat."""

import functools
from collections.abc import Iterator
from typing import Any

from longrnn.config import Config
from longrnn.data.packing import Shape
from longrnn.hardware.platforms import Footprint
from longrnn.runtime.costs import remat_block
from longrnn.runtime.network import Params
from longrnn.stitch.gradients import Gradients, Totals
from longrnn.stitch.seam import Seam
from longrnn.tasks.seq2seq.buckets import Bucket, Buckets, Pairs
from longrnn.tasks.seq2seq.engine import NO_SEAM
from longrnn.tasks.seq2seq.network import PairNetwork
from longrnn.training.update_shapes import REMATS, ladder
from longrnn.training.updates import Place, Stateless, UpdateShape


def _buckets(buckets: Buckets, split: UpdateShape) -> list[Bucket]:
    """A split has a shape for each bucket."""
    return [bucket._replace(lanes=shape.lanes) for bucket, shape in zip(buckets.shapes, split.shapes, strict=True)]


class PairSteps(Stateless):
    def __init__(self, network: PairNetwork, buckets: Buckets, split: UpdateShape, place: Place) -> None:
        self._network = network
        self._buckets = buckets
        self._cluster = place.cluster
        self._shapes = _buckets(buckets, split)
        devices = place.devices
        loss = devices.by_lane(functools.partial(_loss, network, split.remat), sums=True)
        self._gradients = network.shared(("gradients", split.remat, devices), lambda: Gradients(loss, devices.jit))

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, int]:
        bucket, indices = self._buckets.batch(step)
        reader = self._buckets.reader
        own = indices[self._cluster.index :: self._cluster.count]
        shape = self._shapes[bucket]
        for at in range(0, len(own), shape.lanes):
            pairs = reader.read(own[at : at + shape.lanes], shape, self._buckets.noise(step))
            if at:  # or the parts' temporaries could exist together
                totals[0].block_until_ready()
            totals, _ = self._gradients.add(totals, params, NO_SEAM, [pairs])
        return totals, int(reader.lengths(1, indices).sum())

    def lower(self) -> Iterator[Any]:
        for shape in self._shapes:
            pairs = self._network.pair_shapes(shape, training=True)
            yield from self._gradients.lower(self._network.shapes, NO_SEAM, pairs, several=False)


def _loss(network: PairNetwork, remat: bool, params: Params, seam: Seam, pairs: Pairs) -> tuple[Any, Seam]:
    return network.bind(params).loss(pairs, remat_block(len(pairs.targets)) if remat else None), seam


class PairUpdateShapes:
    def __init__(self, network: PairNetwork, buckets: Buckets, config: Config, place: Place) -> None:
        self._costs = network.costs
        self._buckets = buckets
        self._devices = place.devices
        self._own = [len(place.lanes(bucket.lanes)) for bucket in buckets.shapes]
        count = place.devices.count
        self._splits = [
            UpdateShape(
                [
                    Shape(-(-own // count // parts) * count, b.target)
                    for own, b in zip(self._own, buckets.shapes, strict=True)
                ],
                remat,
            )
            for parts in sorted(ladder(1, max(self._own)))
            for remat in REMATS[config.machine.remat]
        ]

    def estimate(self, split: UpdateShape) -> int:
        return self._devices.charged(self.footprint(split))

    def footprint(self, split: UpdateShape) -> Footprint:
        buckets = _buckets(self._buckets, split)
        own = (bucket._replace(lanes=bucket.lanes // self._devices.count) for bucket in buckets)
        on_device = max(self._costs.training_bytes(bucket, remat=split.remat) for bucket in own)
        return Footprint(on_device, 200 * max(bucket.lanes * (bucket.source + bucket.target) for bucket in buckets))

    def warnings(self) -> list[str]:
        return []

    def allows(self, split: UpdateShape) -> bool:
        return split in self._splits

    def smallest(self) -> UpdateShape:
        return min(self._splits, key=self.estimate)

    def fastest(self, room: float) -> UpdateShape | None:
        fitting = (split for split in self._splits if self.estimate(split) <= room)
        return min(fitting, key=lambda split: self.seconds(split, 1.0), default=None)

    def seconds(self, split: UpdateShape, matrix_rate: float) -> float:
        each = zip(self._buckets.steps, self._own, _buckets(self._buckets, split), strict=True)
        total = sum(steps * -(-own // b.lanes) * self._costs.seconds(b, matrix_rate) for steps, own, b in each)
        return total / self._buckets.steps_per_epoch * (self._costs.remat_slowdown if split.remat else 1)
