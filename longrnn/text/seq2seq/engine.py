"""Run a translator over a corpus of pairs within a memory budget: targets' likelihoods, and searches for them."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from longrnn.data.encoders.vocabulary import EDGE, Vocabulary
from longrnn.hardware.platforms import Footprint
from longrnn.nn.heads import likelihoods
from longrnn.own_code import Scores
from longrnn.runtime.budget import program_bytes
from longrnn.runtime.likelihood import likelihood_of
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.seam import Seam
from longrnn.stitch.sweeps import one_ahead
from longrnn.system.stages import stage
from longrnn.text.seq2seq.beam import search
from longrnn.text.seq2seq.buckets import Bucket, PairReader, Pairs
from longrnn.text.seq2seq.network import PairNetwork

NO_SEAM = Seam((), ())

_GROUP = 1 << 14
_POSITIONS = 2048
_SHORTEST = 16


class Batching(NamedTuple):
    beam: int
    """0 for likelihoods."""
    shapes: dict[int, Bucket]
    """By the length that they serve."""
    bytes: int


class PairEngine:
    """It holds compiled programs, so make it once. A translation has at most `growth` x its source + 10 symbols."""

    def __init__(self, network: PairNetwork, devices: Devices, growth: float) -> None:
        self._network = network
        self._devices = devices
        self._growth = growth
        pairs_fn = devices.by_lane(functools.partial(_pairs_fn, network))
        self._run = network.shared(("inference", devices), lambda: devices.jit(pairs_fn, static_argnums=3))
        self._verified_bytes = functools.cache(self._program_bytes)

    @property
    def compiled(self) -> bool:
        return self._verified_bytes.cache_info().currsize > 0

    def batching(self, reader: PairReader, beam: int, room: int) -> Batching:
        """As many lanes as are fast and, by XLA's analysis, fit in `room`; or the fewest, if none do."""
        sizes, counts = np.unique(_sizes(reader, beam), return_counts=True)
        shapes = {}
        devices = self._devices.count
        for size, count in zip(sizes[sizes > 0].tolist(), counts[sizes > 0].tolist(), strict=True):
            each = min(1 << (math.ceil(count / devices) - 1).bit_length(), max(1, _POSITIONS // size))
            shape = Bucket(each * devices, size, int(self._limit(size)) + 1 if beam else size)
            while (needed := self._verified_bytes(shape, beam)) > room and each > 1:
                each = max(1, int(each * min(0.5, room / needed)))
                shape = shape._replace(lanes=each * devices)
            shapes[size] = shape
        return Batching(beam, shapes, max((self._verified_bytes(shape, beam) for shape in shapes.values()), default=0))

    def likelihood(self, params: Params, reader: PairReader, batching: Batching) -> Scores:
        """Score the likelihood of the targets."""
        return likelihood_of(self._each(params, reader, batching))

    def translations(self, params: Params, reader: PairReader, batching: Batching, target: Vocabulary) -> Iterator[str]:
        """Translate the sources in their order. An empty one gives an empty text."""
        for ids in self._each(params, reader, batching):
            yield "".join(target.spell(ids.tolist()))

    def _each(self, params: Params, reader: PairReader, batching: Batching) -> Iterator[np.ndarray]:
        """Give each pair's likelihoods or, with a beam, the ids that are found for it."""
        sizes = _sizes(reader, batching.beam)
        done = 0

        def start(indices: np.ndarray, shape: Bucket) -> tuple[np.ndarray, Pairs, jax.Array]:
            pairs = reader.read(indices, shape)
            if batching.beam:
                lengths = pairs.real.sum(0)
                weights = (np.arange(shape.target)[:, None] < self._limit(lengths)) & (lengths > 0)
                pairs = Pairs(pairs.source, pairs.real, weights.astype(np.float32))
            return indices, pairs, self._run(params, NO_SEAM, pairs, batching.beam)[0]

        for first in range(0, len(sizes), _GROUP):
            group = np.arange(first, min(first + _GROUP, len(sizes)))
            results = [np.empty(0, int)] * len(group)
            # By length, so that a batch's searches end together.
            group = group[np.argsort(reader.lengths(0, group), kind="stable")]
            batches = (
                start(own[at : at + shape.lanes], shape)
                for size, shape in batching.shapes.items()
                for own in [group[sizes[group] == size]]
                for at in range(0, len(own), shape.lanes)
            )
            for indices, pairs, on_device in one_ahead(batches):
                outputs = np.asarray(on_device)
                kept = outputs != EDGE if batching.beam else pairs.weights > 0
                done += len(indices)
                stage("translating" if batching.beam else "scoring", done / len(sizes))
                for lane, index in enumerate(indices.tolist()):
                    results[index - first] = outputs[kept[:, lane], lane]
            yield from results

    def _limit(self, lengths: int | np.ndarray) -> np.ndarray:
        return np.ceil(self._growth * lengths) + 10

    def _program_bytes(self, shape: Bucket, beam: int) -> int:
        pairs = self._network.pair_shapes(shape, training=False)
        lowered = self._run.lower(self._network.shapes, NO_SEAM, Pairs(*pairs[:3]) if beam else pairs, beam)
        own = shape._replace(lanes=shape.lanes * max(1, beam) // self._devices.count)
        estimate = self._network.costs.training_bytes(own, remat=False)
        return self._devices.charged(Footprint(device=program_bytes([lowered], estimate)))


def _pairs_fn(network: PairNetwork, params: Params, seam: Seam, pairs: Pairs, beam: int) -> tuple[jax.Array, Seam]:
    translator = network.bind(params)
    if beam:
        return search(translator, pairs, beam), seam
    return likelihoods(translator.head(translator.states(pairs)), pairs.targets), seam


def _sizes(reader: PairReader, beam: int) -> np.ndarray:
    """The power of two that each pair is padded to, or 0 for an empty source."""
    sources = reader.lengths(0)
    lengths = sources if beam else np.maximum(sources, reader.lengths(1))
    return (2 ** np.ceil(np.log2(lengths.clip(_SHORTEST)))).astype(int) * (sources > 0)
