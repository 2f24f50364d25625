"""Exact gradients of whole documents. No state passes from one update to the next."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from longrnn.data.lanes import TrainingLanes
from longrnn.data.packing import Shape, pack
from longrnn.data.shards import Demand, Tape
from longrnn.data.windows import LaneLayout, Window
from longrnn.runtime.network import Network
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Totals
from longrnn.training.feed import MOST_STEPS, Stretch
from longrnn.training.gather import Cue
from longrnn.training.updates import Place, Steps, UpdateShape
from longrnn.training.window_loss import Stitcher, source_of


class _Part(NamedTuple):
    """Some of an update's documents, packed in lanes."""

    shape: Shape
    round: int
    layout: LaneLayout
    cue: np.ndarray | None
    """None if it is not in its stretch's shard, but has shards of its own."""


class WholeDocuments(Steps):
    """Packs each update's documents into a few shapes, and stitches those that are longer than a window."""

    network: Network

    def __init__(
        self, network: Network, lanes: TrainingLanes, split: UpdateShape, place: Place, longest: int, shard_bytes: int
    ) -> None:
        super().__init__(network, place)
        self._lanes = lanes
        self._shapes = split.shapes
        self._time = network.costs.time_model(place.devices.count, training=True)
        self._several = longest > max(shape.window for shape in split.shapes)
        area = max(map(math.prod, split.shapes))
        demand = Demand(area, MOST_STEPS * area, lanes.order.most_pieces, lanes.piece_length)
        self.source = source_of(network, lanes, place.devices, demand, shard_bytes)
        self._stitcher = Stitcher(network, place.devices, split.remat, self.source, lanes.seed)
        self._seams = {shape: network.with_head(network.blank_seam(shape.lanes), shape.lanes) for shape in split.shapes}

    def add_gradients(self, totals: Totals, params: Params, step: int) -> Totals:
        stretch = self.feed.at(step)
        stitcher = self._stitcher
        windows: Sequence[Window]
        for shape, number, layout, cue in stretch.cues[step - stretch.steps.start]:
            if cue is None:
                runs = functools.partial(self._lanes.runs, number, layout, range(layout.lanes))
                windows = stitcher.windows(shape, runs, layout.lanes, range(layout.length), step)
            else:
                windows = [stitcher.window(shape, stretch.data, cue)]
            totals, _ = stitcher.gradients.add(totals, params, self._seams[shape], windows)
        return totals

    def lower(self) -> Iterator[jax.stages.Lowered]:
        for shape in self._shapes:
            for several in {False, self._several}:
                yield from self._stitcher.lower(shape, several=several)

    def _stretch(self, first: int, most: int) -> Stretch:
        (tape,) = self.source.tapes()
        updates = []
        for step in range(first, first + min(most, MOST_STEPS)):
            updates.append(list(self._parts(step, tape)))
            if any(part.cue is None for part in updates[-1]):
                break
        return Stretch(range(first, first + len(updates)), self.source.data([tape]) if tape.parts else None, updates)

    def _parts(self, step: int, tape: Tape) -> Iterator[_Part]:
        """Pack this process's share of an update, and put on the tape what is one window and fits."""
        cluster = self.place.cluster
        number, _ = self._lanes.order.locate(step)
        starts, lengths = self._lanes.documents(step)
        own = np.argsort(-lengths, kind="stable")[cluster.index :: cluster.count]
        for shape, layout in pack(starts[own], lengths[own], self._shapes, self._time):
            cue = None
            if layout.length == shape.window:
                runs = self._lanes.runs(number, layout, range(shape.lanes), 0, shape.window)
                if (origin := tape.add(runs, math.prod(shape))) is not None:
                    place = {"pitch": shape.window, "lanes": shape.lanes, "high": shape.window}
                    cue = Cue.packed(self._lanes.seed, step, origin=origin, **place)
            yield _Part(shape, number, layout, cue)
