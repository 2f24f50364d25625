"""Exact gradients of whole documents. No state passes from one update to the next."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from longrnn.data.lanes import TrainingLanes
from longrnn.data.packing import Shape, pack
from longrnn.data.shards import Tape
from longrnn.data.windows import LaneLayout, Window
from longrnn.runtime.network import Network
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Totals
from longrnn.stitch.seam import Seam
from longrnn.training.feed import MOST_STEPS, Stretch
from longrnn.training.gather import Cue
from longrnn.training.updates import Place, UpdateShape
from longrnn.training.window_loss import WindowedSteps


class _Part(NamedTuple):
    """Some of an update's documents, packed in lanes."""

    shape: Shape
    layout: LaneLayout
    cue: np.ndarray | None
    """None if it is not in its stretch's shard, but has shards of its own."""


class WholeDocuments(WindowedSteps):
    """Packs each update's documents into a few shapes, and stitches those that are longer than a window."""

    def __init__(
        self, network: Network, lanes: TrainingLanes, split: UpdateShape, place: Place, longest: int, shard_bytes: int
    ) -> None:
        super().__init__(network, lanes, split, place)
        self._time = network.costs.time_model(place.devices.count, training=True)
        self._several = longest > max(shape.window for shape in split.shapes)
        area = max(map(math.prod, split.shapes))
        self.source = self._source(area, MOST_STEPS * area, lanes.most_pieces, shard_bytes)
        self._feed = self.source.feed(self._stretch)
        self._seams = {shape: network.with_head(network.blank_seam(shape.lanes), shape.lanes) for shape in split.shapes}

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, Seam]:
        stretch = self._feed.at(step)
        windows: Sequence[Window]
        for shape, layout, cue in stretch.cues[step - stretch.steps.start]:
            if cue is None:
                windows = self._windows(shape, layout, range(layout.lanes), range(layout.length), step)
            else:
                windows = [self._gather(shape)(stretch.data, cue)]
            totals, _ = self._stitched.add(totals, params, self._seams[shape], windows)
        return totals, self.carries

    def lower(self) -> Iterator[jax.stages.Lowered]:
        for shape in self._split.shapes:
            for several in {False, self._several}:
                yield from self._lower_stitched(shape, several=several)

    def _stretch(self, first: int, most: int) -> Stretch[list[list[_Part]]]:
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
        number, _ = self._lanes.locate(step)
        starts, lengths = self._lanes.documents(step)
        own = np.argsort(-lengths, kind="stable")[cluster.index :: cluster.count]
        for shape, layout in pack(starts[own], lengths[own], self._split.shapes, self._time):
            cue = None
            if layout.length == shape.window:
                runs = self._lanes.runs(number, layout, range(shape.lanes), 0, shape.window)
                if (origin := tape.add(runs, math.prod(shape))) is not None:
                    place = {"pitch": shape.window, "lanes": shape.lanes, "high": shape.window}
                    cue = Cue.packed(self._lanes.seed, step, origin=origin, **place)
            yield _Part(shape, layout, cue)
