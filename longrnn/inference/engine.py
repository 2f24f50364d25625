"""Run a network over a corpus within a memory budget, with the result of one whole pass over each document."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from longrnn.data.column import Column
from longrnn.data.corpus import Corpus
from longrnn.data.packing import Shape, choose_shapes, pack
from longrnn.data.tiles import Batch, Window
from longrnn.device import on_cpu, program_bytes
from longrnn.nn.network import Network, Params
from longrnn.nn.stack import Seam
from longrnn.stitch.sweeps import Sweeps

_GROUP_DOCUMENTS, _GROUP_POSITIONS = 4096, 1 << 21
_SHORTEST_WINDOW = 64


class Schedule(NamedTuple):
    shapes: list[Shape]
    bytes: int
    """What running them takes beyond the weights."""


class Group(NamedTuple):
    """Consecutive documents, from position `start` of the corpus, and a row of outputs for each of their positions."""

    start: int
    lengths: np.ndarray
    outputs: Column


class Engine:
    """Gives log probabilities, or the top layer's states. It holds compiled programs, so make it once."""

    def __init__(self, network: Network, gives: Literal["log_probabilities", "states"]) -> None:
        self._network, self._gives = network, gives
        self.width = network.shapes["head_weights"].shape[gives == "log_probabilities"]
        self._pace = network.costs.pace(training=False)
        self._sweeps = Sweeps(self._window_fn)
        self._verified_bytes = functools.cache(self._program_bytes)

    @property
    def compiled(self) -> bool:
        return self._verified_bytes.cache_info().currsize > 0

    def estimate(self, shape: Shape) -> int:
        return self._network.costs.inference_bytes(shape) + self._host_bytes(shape)

    def smallest(self, window: int | None) -> Shape:
        return Shape(1, window or _SHORTEST_WINDOW)

    def schedule(self, corpus: Corpus, room: int, window: int | None) -> Schedule:
        """The fastest few shapes that take at most `room` bytes, by XLA's analysis; or the smallest, if none does."""
        samples, longest = _samples(corpus)
        # Larger windows than this are no faster, and would only take memory from other work.
        limit = min(room, (1 << 28) if on_cpu() else (1 << 32))
        while True:
            ladder = [shape for shape in self._ladder(longest, window) if self.estimate(shape) <= limit]
            shapes = choose_shapes(
                samples, ladder or [self.smallest(window and min(window, _rung(longest)))], self._pace
            )
            several = longest > max(shape.window for shape in shapes)
            needed = max(self._verified_bytes(shape, several) + self._host_bytes(shape) for shape in shapes)
            if needed <= room or not ladder:
                return Schedule(shapes, needed)
            limit = int(max(map(self.estimate, shapes)) * min(0.8, room / needed))

    def run(self, params: Params, corpus: Corpus, schedule: Schedule) -> Iterator[Group]:
        corpus = dataclasses.replace(corpus, targets=None)
        for starts, lengths in _groups(corpus):
            outputs = Column(np.float32, (self.width,))
            for shape, tile in pack(starts, lengths, schedule.shapes, self._pace):
                windows = Batch.of(corpus, tile).windows(shape.window)
                results = self._sweeps(params, self._network.blank_seam(shape.lanes), windows)
                for index, result in enumerate(_one_ahead(results)):
                    outputs.put((windows.part(index).positions() - starts[0]).clip(-1), result)
            yield Group(int(starts[0]), lengths, outputs)

    def _ladder(self, longest: int, window: int | None) -> list[Shape]:
        top = _rung(longest)
        windows = [min(window, top)] if window else [top >> n for n in range(63) if top >> n >= _SHORTEST_WINDOW]
        return [Shape(1 << n, size) for n in range(6 if on_cpu() else 11) for size in windows]

    def _host_bytes(self, shape: Shape) -> int:
        return self._network.costs.host_bytes(shape, self.width) if on_cpu() else 0

    def _program_bytes(self, shape: Shape, several: bool) -> int:
        window = self._network.window_shapes(shape, training=False)
        seam = self._network.seam_shapes(shape.lanes)
        return program_bytes(self._sweeps.lower(self._network.shapes, seam, window, several=several))

    def _window_fn(self, params: Params, seam: Seam, window: Window) -> tuple[Any, Seam]:
        with jax.default_matmul_precision("highest"):  # or accelerators would round float32 products to fewer bits
            tagger = self._network.bind(params)
            states, seam = tagger.states(seam, window)
            return states if self._gives == "states" else tagger.head(states), seam


def _rung(length: int) -> int:
    return max(_SHORTEST_WINDOW, 1 << (length - 1).bit_length())


def _groups(corpus: Corpus) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Documents that are packed together, and whose outputs are on disk together."""
    for starts, lengths in corpus.extents(_GROUP_DOCUMENTS):
        cuts = np.flatnonzero(np.diff((starts - starts[0]) // _GROUP_POSITIONS)) + 1
        yield from zip(np.split(starts, cuts), np.split(lengths, cuts), strict=True)


def _samples(corpus: Corpus) -> tuple[list[np.ndarray], int]:
    """The document lengths of the first group and of the group with the longest document, and that one's length."""
    samples: list[np.ndarray] = []
    for _, lengths in _groups(corpus):
        if not samples or lengths.max() > samples[-1].max():
            samples[1:] = [lengths]
    return samples, int(samples[-1].max()) if samples else 0


def _one_ahead(results: Iterator[Any]) -> Iterator[Any]:
    """Start the next window before handing over this one, so that the device works while the host writes."""
    current = next(results)
    for following in results:
        yield current
        current = following
    yield current
