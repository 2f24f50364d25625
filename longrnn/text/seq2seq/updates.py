"""The gradient of a batch of pairs, and the ways to cut it up: fewer lanes at a time, and remat."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from longrnn.config import Config
from longrnn.data.packing import Shape
from longrnn.data.shards import Capacity, Demand
from longrnn.hardware.platforms import Footprint
from longrnn.runtime.costs import remat_block
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Totals
from longrnn.stitch.seam import Seam
from longrnn.system.hashing import remix
from longrnn.system.units import MIB
from longrnn.system.wide import Wide
from longrnn.text.seq2seq.buckets import Bucket, Buckets, Pairs
from longrnn.text.seq2seq.network import PairNetwork
from longrnn.training.feed import MOST_STEPS, Side, Source, Stretch
from longrnn.training.gather import Cue, Data, Located, materialised
from longrnn.training.update_shapes import Splits, ladder
from longrnn.training.updates import GatheringSteps, Gradient, Place, Sums, UpdateShape


def _buckets(buckets: Buckets, split: UpdateShape) -> list[Bucket]:
    """A split has a shape for each bucket."""
    return [bucket._replace(lanes=shape.lanes) for bucket, shape in zip(buckets.shapes, split.shapes, strict=True)]


class PairSteps(GatheringSteps):
    """Each pair has a lane of its own, at the same address on the tapes of both sides."""

    def __init__(
        self, network: PairNetwork, buckets: Buckets, split: UpdateShape, place: Place, shard_bytes: int
    ) -> None:
        self.network = network
        self.place = place
        devices = place.devices
        self._buckets = buckets
        self._shapes = _buckets(buckets, split)
        self._pitches = np.array([max(shape.source, shape.target) for shape in self._shapes])
        self._own = np.array([len(place.lanes(bucket.lanes)) for bucket in buckets.shapes])
        areas = self._own * self._pitches
        usual = np.average(areas, weights=buckets.steps)
        run_length = float(usual / np.average(self._own, weights=buckets.steps))
        demand = Demand(int(areas.max()), int(MOST_STEPS * usual), int(self._own.max()), run_length)
        sides = [Side((each,), Capacity.of([each], demand, shard_bytes // 2)) for each in buckets.reader.columns]
        self.source = Source(sides, buckets.word_dropout, devices)
        self.feed = self.source.feed(self._stretch)

        def gradient_of(shape: Bucket) -> Gradient:
            gradient = functools.partial(_gradient, network, devices, split.remat, shape)
            return network.shared(("pairs", split.remat, shape, devices), lambda: gradient)

        self.gradients = list(map(gradient_of, self._shapes))
        self.fusable = all(shape.lanes >= own for shape, own in zip(self._shapes, self._own, strict=True))

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, Seam]:
        stretch = self.feed.at(step)
        bucket = stretch.forms[step - stretch.steps.start]
        cue = Cue(*stretch.cues[step - stretch.steps.start].tolist())
        for first in range(0, cue.lanes, self._shapes[bucket].lanes):
            if first:  # or the parts' temporaries could exist together
                jax.block_until_ready(totals[0])
            group = np.array(cue._replace(origin=cue.origin + first * cue.pitch, lanes=cue.lanes - first), np.int32)
            totals, _ = self._adding(bucket)(totals, params, self.carries, stretch.data, group)
        return totals, self.carries

    def _stretch(self, first: int, most: int) -> Stretch[np.ndarray]:
        cluster = self.place.cluster
        tapes = self.source.tapes()
        batches = [self._buckets.batch(step) for step in range(first, first + min(most, MOST_STEPS))]
        forms = np.array([bucket for bucket, _ in batches])
        members = [indices[cluster.index :: cluster.count] for _, indices in batches]
        lanes = np.array(list(map(len, members)))
        areas = lanes * self._pitches[forms]
        ends = areas.cumsum()
        count = min(tape.fitting(ends, lanes.cumsum()) for tape in tapes)

        forms, lanes, areas, ends = (each[:count] for each in (forms, lanes, areas, ends))
        pitches = self._pitches[forms]
        widths = pitches.repeat(lanes)
        for side, tape in enumerate(tapes):
            runs = self._buckets.reader.runs(side, np.concatenate(members[:count]), widths.cumsum() - widths)
            tape.add(runs, int(ends[-1]))
        steps = range(first, first + count)
        place = {"origin": ends - areas, "pitch": pitches, "lanes": lanes, "high": pitches}
        cues = Cue.packed(self._buckets.seed, np.array(steps), **place)
        return Stretch(steps, self.source.data(tapes), cues, forms.tolist())


def gathered_pairs(shape: Bucket, data: Data, packed_cue: Array) -> Pairs:
    """Gather a batch of pairs with its noise, inside a program."""
    cue = Cue.unpacked(packed_cue)
    return materialised(cue, functools.partial(_pairs, shape, data, cue))


def _pairs(shape: Bucket, data: Data, cue: Cue) -> Pairs:
    lanes = jnp.arange(shape.lanes, dtype=np.int32)
    sources, targets = data.shards
    source = Located.of(sources, cue, lanes, shape.source)
    target = Located.of(targets, cue, lanes, shape.target)
    bits = remix(cue.key, source.positions)
    noisy = data.noise.applied(source.rows(*sources.columns), source.positions, bits, cue.key, Wide.of(cue.step))
    return Pairs(
        source=noisy[..., 0],
        real=source.real,
        weights=target.real.astype(np.float32),
        targets=target.rows(*targets.columns),
        source_noise=bits.astype(np.uint32),
        target_noise=remix(cue.key, 1, target.positions).astype(np.uint32),
    )


def _gradient(
    network: PairNetwork,
    devices: Devices,
    remat: bool,
    shape: Bucket,
    params: Params,
    seam: Seam,
    data: Data,
    cue: Array,
) -> tuple[Totals, tuple[()]]:
    def loss(params: Params, seam: Seam, pairs: Pairs) -> tuple[Array, Seam]:
        with network.in_precision():
            return network.bind(params).loss(pairs, remat_block(len(pairs.targets)) if remat else None), seam

    pairs = gathered_pairs(shape, data, cue)
    (total, _), grads = jax.value_and_grad(devices.by_lane(loss, sums=True), has_aux=True)(params, seam, pairs)
    return (Sums(total, pairs.weights.sum()), grads), ()


class PairSplits(Splits):
    """Every bucket's lanes go in the same number of groups."""

    def __init__(self, network: PairNetwork, buckets: Buckets, config: Config, place: Place) -> None:
        super().__init__(config.machine, place)
        self._costs = network.costs
        self._buckets = buckets
        self._own = [len(place.lanes(bucket.lanes)) for bucket in buckets.shapes]
        layers = config.model.layers
        self.code_bytes = (64 + 16 * layers + len(buckets.shapes) * (16 + 4 * layers)) * MIB
        self.candidates = []
        for groups in sorted(ladder(1, max(self._own))):
            lanes = (place.devices.fill(-(-own // groups)) for own in self._own)
            shapes = [Shape(count, bucket.target) for count, bucket in zip(lanes, buckets.shapes, strict=True)]
            self.candidates += [UpdateShape(shapes, remat) for remat in self._remats]

    def footprint(self, split: UpdateShape) -> Footprint:
        buckets = _buckets(self._buckets, split)
        own = (bucket._replace(lanes=bucket.lanes // self._devices.count) for bucket in buckets)
        on_device = max(self._costs.training_bytes(bucket, remat=split.remat) for bucket in own)
        return Footprint(on_device, 200 * max(bucket.lanes * (bucket.source + bucket.target) for bucket in buckets))

    def seconds(self, split: UpdateShape, matrix_rate: float) -> float:
        each = zip(self._buckets.steps, self._own, _buckets(self._buckets, split), strict=True)
        total = sum(steps * -(-own // b.lanes) * self._costs.seconds(b, matrix_rate) for steps, own, b in each)
        return total / self._buckets.steps_per_epoch * (self._costs.remat_slowdown if split.remat else 1)
