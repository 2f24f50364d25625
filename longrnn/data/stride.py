"""A corpus seen in steps of several positions, so that a recurrent layer steps once for all of them.

A row of the view is one step, with a halo of positions on each side for the network's front. Steps count from a
document's start and its last one is padded, so nothing depends on windows or packing. Nothing is copied: rows are
made from the corpus's positions as they are read.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from longrnn.config import Batches
from longrnn.data.corpus import Corpus
from longrnn.data.encoders.base import InputNoise, Inputs
from longrnn.data.raw.corpus import extents, new_offsets
from longrnn.data.shards import Runs
from longrnn.system.column import CHUNK, Column, DerivedColumn
from longrnn.system.hashing import Bits, remix

_BYTES_AT_ONCE = 1 << 22


class Stride(NamedTuple):
    """How positions fall into steps."""

    length: int = 1
    """The positions in a step."""
    halo: int = 0
    """The positions beyond a step that its row holds, on each side."""

    @property
    def width(self) -> int:
        """The positions in a row of inputs."""
        return self.length + 2 * self.halo

    def steps(self, positions: int | np.ndarray) -> np.ndarray:
        """Count the steps that hold so many positions."""
        return -(-np.asarray(positions) // self.length)

    def in_steps(self, batches: Batches) -> Batches:
        """Give the settings with their lengths in whole steps, rounded up."""
        lengths = {name: getattr(batches, name) for name in ("bptt", "batch_tokens", "piece_length")}
        steps: dict[str, Any] = {name: int(self.steps(n)) for name, n in lengths.items() if isinstance(n, int)}
        return dataclasses.replace(batches, **steps)

    def noise(self, of_positions: InputNoise) -> InputNoise:
        """Give an encoder's noise in the form that takes rows of steps."""
        return of_positions if self.width == 1 or of_positions.takes_steps else StepNoise(of_positions, self)

    def located(self, runs: Runs, offsets: Column, step_offsets: Column, shift: int) -> Runs:
        """Add to runs of steps the positions that they read, if a document's steps begin `shift` before it."""
        firsts, lows, highs = np.zeros((3, len(runs.sources)), np.int64)
        for at in range(0, len(offsets) - 1, CHUNK):
            step_edges = step_offsets.read(at, at + CHUNK + 1)
            edges = offsets.read(at, at + CHUNK + 1)
            own = (step_edges[0] <= runs.sources) & (runs.sources < step_edges[-1])
            document = step_edges.searchsorted(runs.sources[own], "right") - 1
            lows[own] = edges[document]
            highs[own] = edges[document + 1]
            firsts[own] = edges[document] + (runs.sources[own] - step_edges[document]) * self.length
        firsts -= shift + self.halo
        stops = firsts + runs.lengths * self.length + 2 * self.halo
        return runs._replace(firsts=firsts, lows=firsts.clip(lows, highs), highs=stops.clip(lows, highs))

    def step_offsets(self, offsets: Column, slack: int = 0) -> Column:
        """Give the steps at which documents meet, if each may be shifted by up to `slack` positions."""
        steps = new_offsets()
        done = 0
        for _, lengths in extents(offsets):
            ends = done + np.cumsum(self.steps(lengths + slack * (lengths > 0)))
            steps.append(ends)
            done = int(ends[-1])
        return steps

    def view(self, corpus: Corpus, step_offsets: Column) -> Corpus:
        """Give the corpus in steps, for inference. Inputs are `[step, width * column]`, and 0 beyond a document."""
        if self.width == 1:
            return corpus
        count = int(step_offsets.read(corpus.documents)[0])
        rows = functools.partial(self._rows, corpus, step_offsets)
        inputs = DerivedColumn(corpus.inputs.dtype, (self.width * corpus.inputs.shape[0],), count, rows)
        return dataclasses.replace(corpus, inputs=inputs, offsets=step_offsets, targets=None)

    def _rows(self, corpus: Corpus, step_offsets: Column, start: int, stop: int) -> np.ndarray:
        """Read the inputs `[step, position, column]` of the steps `[start, stop)`."""
        documents = (step_offsets.search(start + 1) - 1, step_offsets.search(stop) + 1)
        step_edges = step_offsets.read(*documents)
        edges = corpus.offsets.read(*documents)
        steps = np.arange(start, stop)
        document = step_edges.searchsorted(steps, "right") - 1
        firsts = edges[document] + (steps - step_edges[document]) * self.length - self.halo
        lowest = int(firsts.min())
        buffer = np.empty((int(firsts.max()) + self.width - lowest, *corpus.inputs.shape), corpus.inputs.dtype)
        stored = corpus.inputs.read(max(0, lowest), max(0, lowest + len(buffer)))
        buffer[max(0, -lowest) :][: len(stored)] = stored
        rows = np.moveaxis(sliding_window_view(buffer, self.width, axis=0), -1, 1)[firsts - lowest]
        near = np.flatnonzero((firsts < edges[document]) | (firsts + self.width > edges[document + 1]))
        positions = firsts[near, None] + np.arange(self.width)
        beyond = (positions < edges[document[near], None]) | (positions >= edges[document[near] + 1, None])
        row, place = np.nonzero(beyond)
        rows[near[row], place] = 0
        return rows

    def unpadded(self, outputs: Column, lengths: np.ndarray) -> Column:
        """Turn outputs `[step, position * column]` of documents of these `lengths` into `[position, column]`.

        It moves the rows in place, so `outputs` must not be used again.
        """
        if self.length == 1:
            return outputs
        rows = outputs.reshaped((outputs.shape[0] // self.length,))
        padded = self.steps(lengths) * self.length
        origins = np.cumsum(padded) - padded
        ragged = np.flatnonzero(padded != lengths)
        written = int(origins[ragged[0]] + lengths[ragged[0]]) if len(ragged) else len(rows)
        size = max(1, _BYTES_AT_ONCE // (rows.dtype.itemsize * rows.shape[0]))
        for start in range(written, len(rows), size):
            chunk = rows.read(start, start + size)
            positions = np.arange(start, start + len(chunk))
            document = origins.searchsorted(positions, "right") - 1
            kept = chunk[positions - origins[document] < lengths[document]]
            rows.write(written, kept)
            written += len(kept)
        rows.truncate(written)
        return rows

    def without_padding(self, outputs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Do what `unpadded` does, for outputs that are in memory."""
        if self.length == 1:
            return outputs
        padding = self.steps(lengths) * self.length - lengths
        shifts = np.repeat(np.cumsum(padding) - padding, lengths)
        return outputs.reshape(-1, outputs.shape[1] // self.length)[np.arange(len(shifts)) + shifts]


class StepNoise(NamedTuple):
    """An encoder's noise for rows of steps. A position gets the same noise in every row that holds it."""

    of_positions: InputNoise
    stride: Stride
    takes_steps: bool = True

    def applied(self, inputs: Inputs, positions: Bits, bits: Bits, key: Bits, step: Bits) -> Inputs:
        """Give noisy `inputs[step, lane, width * column]`. `positions` are the steps' numbers."""
        own = (positions[..., None] * self.stride.length + np.arange(self.stride.width)).reshape(len(inputs), -1)
        by_position = inputs.reshape(len(inputs), inputs.shape[1] * self.stride.width, -1)
        return self.of_positions.applied(by_position, own, remix(key, own), key, step).reshape(inputs.shape)
