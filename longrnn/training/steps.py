"""Tagging as a task of the training loop: the gradients of each step, and the state that it leaves for the next."""

import dataclasses
import itertools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from longrnn.config import Config
from longrnn.data.lanes import Lanes
from longrnn.data.packing import Shape, pack
from longrnn.data.tiles import Batch, Window, Windows
from longrnn.nn.costs import remat_block
from longrnn.nn.network import Network, Params
from longrnn.nn.stack import Seam
from longrnn.stitch.gradients import Gradients, Totals
from longrnn.stitch.sweeps import Sweeps


class Split(NamedTuple):
    """How an update is cut up for the device. It changes memory and time, and the result only by rounding."""

    shapes: list[Shape]
    """One for truncated training. Whole documents are packed into a few."""
    remat: bool


class _Steps:
    def __init__(self, network: Network, lanes: Lanes, split: Split) -> None:
        self._network, self._lanes, self._split = network, lanes, split
        self._gradients = Gradients(self._loss)

    def _loss(self, params: Params, seam: Seam, window: Window) -> tuple[Any, Seam]:
        block = remat_block(len(window.inputs)) if self._split.remat else None
        return self._network.bind(params).loss(seam, window, block)

    def _arguments(self, shape: Shape, *, training: bool = True) -> tuple[Params, Seam, Window]:
        network = self._network
        return network.shapes, network.seam_shapes(shape.lanes), network.window_shapes(shape, training=training)


class WholeDocuments(_Steps):
    """Exact gradients of whole documents. No state passes from one update to the next."""

    def __init__(self, network: Network, lanes: Lanes, split: Split, longest: int) -> None:
        super().__init__(network, lanes, split)
        self._pace = network.costs.pace(training=True)
        self._several = longest > max(shape.window for shape in split.shapes)

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, int]:
        batch = self._lanes.batch(step)
        for shape, tile in pack(batch.tile.sources, batch.tile.lengths, self._split.shapes, self._pace):
            windows = Batch.of(batch.corpus, tile, batch.noise).windows(shape.window)
            totals, _ = self._gradients.add(totals, params, self._network.blank_seam(shape.lanes), windows)
        return totals, batch.count

    def lower(self) -> Iterator[Any]:
        for shape in self._split.shapes:
            for several in {False, self._several}:
                yield from self._gradients.lower(*self._arguments(shape), several=several)

    def state(self) -> Any:
        return {}

    def restore(self, state: Any) -> None:
        """There is nothing to restore."""


class Truncated(_Steps):
    """Gradients within `bptt` positions, with both directions' carries supplied from outside them.

    The forward carries come from the previous update. The backward carries come from a look-ahead without gradients,
    which serves `lookahead` updates and reads one more bptt than it serves. Both are a few updates stale.
    """

    def __init__(self, network: Network, lanes: Lanes, split: Split, config: Config) -> None:
        super().__init__(network, lanes, split)
        assert isinstance(config.batches.bptt, int)
        self._bptt, self._batch_size, (self._shape,) = config.batches.bptt, config.batches.batch_size, split.shapes
        self._served = config.batches.lookahead if config.model.bidirectional else 0
        self._sweeps = Sweeps(lambda params, seam, window: network.bind(params).states(seam, window))
        blank = network.blank_seam(self._batch_size)
        self.restore({"forward": blank.forward, "ahead": [blank.backward] * max(1, self._served)})

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, int]:
        batch = self._lanes.batch(step)
        turn = batch.start // self._bptt % max(1, self._served)
        for part, state in zip(batch.split(self._shape.lanes), self._states, strict=True):
            if self._served and turn == 0:
                self._look_ahead(params, part, state)
            seam = Seam(state["forward"], state["ahead"][turn])
            totals, seam = self._gradients.add(totals, params, seam, part.windows(self._shape.window))
            state["forward"] = seam.forward
        return totals, batch.count

    def _look_ahead(self, params: Params, batch: Batch, state: dict[str, Any]) -> None:
        starts = range(batch.start, batch.tile.length, self._bptt)[: self._served + 1]
        plain = dataclasses.replace(batch, corpus=dataclasses.replace(batch.corpus, targets=None), noise=None)
        windows = Windows(
            [dataclasses.replace(plain, start=s, stop=s + self._bptt) for s in starts], self._shape.window
        )
        seam = self._network.blank_seam(len(batch.lanes))._replace(forward=state["forward"])
        backward = self._sweeps.backward_carries(params, seam, windows)
        for turn in range(min(self._served, len(starts))):
            state["ahead"][turn] = backward[(turn + 1) * windows.per_batch - 1]

    def lower(self) -> Iterator[Any]:
        lanes, window = self._shape
        for shape in itertools.product(
            {lanes, self._batch_size % lanes or lanes}, {window, self._bptt % window or window}
        ):
            yield from self._gradients.lower(*self._arguments(Shape(*shape)), several=window < self._bptt)
            if self._served:
                yield from self._sweeps.lower_states(*self._arguments(Shape(*shape), training=False))

    def state(self) -> Any:
        """The carries by global lane, so that a run can resume under another split."""
        return jax.tree.map(lambda *parts: np.concatenate(parts), *self._states)

    def restore(self, state: Any) -> None:
        lanes = self._shape.lanes
        slices = [slice(first, first + lanes) for first in range(0, self._batch_size, lanes)]
        self._states = [jax.tree.map(operator.itemgetter(part), state) for part in slices]
