"""A network over one document whose positions are still coming.

Programs have fixed shapes, and input comes in any amounts. So a call pads its window, and keeps the forward carries of
the last whole block before the padding. The few steps after that block run again in the next call. For a network that
reads only forwards this is exact. One that reads both ways takes the input so far for the whole document, and holds its
last steps back until enough have come after them.
"""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from longrnn.data.packing import Shape
from longrnn.data.windows import Window
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.order import WindowFn
from longrnn.stitch.seam import Carries, Seam

_BLOCK = 16
_NEW_STEPS = (32, 64, 128, 256, 1024)
"""What the windows hold beside the look-ahead."""
_WINDOW_WITHOUT_BLOCKS = 128
"""For a layer that gives its carries only at a window's end."""


class LiveProgram:
    """The windows and programs for streams that look `ahead` so many steps."""

    def __init__(self, network: Network, devices: Devices, params: Params, ahead: int) -> None:
        self.stride = network.stride
        self.ahead = ahead
        if network.runs_in_blocks:
            self.block = _BLOCK
            held = -(-ahead // _BLOCK) * _BLOCK
            least = held // (4 * _BLOCK) * _BLOCK
            self._windows = sorted({held + max(new, least) for new in _NEW_STEPS})
        else:
            self.block = _WINDOW_WITHOUT_BLOCKS
            self._windows = [_WINDOW_WITHOUT_BLOCKS]
        self.largest = Shape(devices.count, self._windows[-1])
        """Only its first lane is used."""
        self.inputs = network.window_shapes(Shape(1, 1), training=False).inputs
        """The shape and type of one step's row."""
        self.first_seam = devices.place(network.blank_seam(devices.count))
        self._params = params
        blocks_fn = devices.by_lane(functools.partial(_blocks_fn, network), blocks=True)
        self._run = network.shared(("live", devices), lambda: devices.jit(functools.partial(_advance, blocks_fn)))

    def compile(self) -> None:
        """Run every window once, so that no later call has to wait."""
        for window in self._windows:
            self(self.first_seam, np.zeros((window, self.inputs.shape[2]), self.inputs.dtype), 0, begins=True)

    def __call__(self, seam: Seam, rows: np.ndarray, blocks: int, *, begins: bool) -> tuple[np.ndarray, Seam]:
        """Give the outputs for the `rows` of some steps, and the seam after their first so many `blocks`."""
        size = next(window for window in self._windows if window >= len(rows))
        lanes = self.largest.lanes
        inputs = np.zeros((size, lanes, rows.shape[1]), self.inputs.dtype)
        inputs[: len(rows), 0] = rows
        starts = np.zeros((size, lanes), bool)
        starts[0] = begins
        ends = np.zeros((size, lanes), bool)
        ends[len(rows) - 1 :] = True
        outputs, forward = self._run(self._params, seam, Window(inputs, starts, ends), np.int32(blocks))
        return np.asarray(outputs)[: len(rows), 0], Seam(forward, seam.backward)


class LiveNetwork:
    """Takes each next stretch of one document's inputs, and gives the outputs that have become final."""

    def __init__(self, program: LiveProgram) -> None:
        self._program = program
        self._stride = program.stride
        self._seam = program.first_seam
        self._begins = True
        columns = program.inputs.shape[2] // self._stride.width
        self._inputs = np.zeros((self._stride.halo, columns), program.inputs.dtype)
        """The positions after the seam, and a halo before them."""
        self._given = 0
        """The steps after the seam whose outputs have been given."""

    def feed(self, inputs: np.ndarray) -> Iterator[np.ndarray]:
        """Add `inputs[position, column]`, and yield outputs `[position, class]`."""
        self._inputs = np.concatenate([self._inputs, inputs], dtype=self._inputs.dtype)
        return self._outputs(ahead=self._program.ahead)

    def close(self) -> Iterator[np.ndarray]:
        """End the document, and yield the outputs that are left."""
        length, halo = self._stride
        positions = len(self._inputs) - halo
        left = positions - self._given * length
        self._inputs = np.pad(self._inputs, [(0, -positions % length + halo), (0, 0)])
        for rows in self._outputs(ahead=0):
            yield rows[:left]
            left -= len(rows)

    def _outputs(self, ahead: int) -> Iterator[np.ndarray]:
        """Run windows as long as any step that has not been given has so many whole steps after it."""
        program = self._program
        length, halo = self._stride
        while True:
            whole = (len(self._inputs) - 2 * halo) // length
            count = min(whole, program.largest.window)
            final = count - (ahead if count == whole else program.ahead)
            if final <= self._given:
                return
            blocks = final // program.block
            outputs, self._seam = program(self._seam, self._rows(count), blocks, begins=self._begins)
            new = outputs[self._given : final]
            self._inputs = self._inputs[blocks * program.block * length :]
            self._given = final % program.block
            self._begins &= not blocks
            yield new.reshape(len(new) * length, -1)

    def _rows(self, count: int) -> np.ndarray:
        """The first steps after the seam, each with its halo."""
        if self._stride.width == 1:
            return self._inputs[:count]
        rows = sliding_window_view(self._inputs, self._stride.width, axis=0)[:: self._stride.length][:count]
        return rows.swapaxes(1, 2).reshape(count, -1)


def _blocks_fn(network: Network, params: Params, seam: Seam, window: Window) -> tuple[jax.Array, Seam]:
    """The outputs, and the forward carries `[block, lane, ...]` that leave each block."""
    scores, _, leaving = network.run(params, seam, window, block=_BLOCK if network.runs_in_blocks else None)
    if network.runs_in_blocks:
        left = tuple(carries.left for carries in leaving.forward)
    else:
        left = jax.tree.map(lambda carry: carry[None], leaving.forward)
    return network.rows_of_steps(network.outputs(scores), len(window.inputs)), Seam(left, ())


def _advance(
    blocks_fn: WindowFn, params: Params, seam: Seam, window: Window, blocks: jax.Array
) -> tuple[jax.Array, Carries]:
    def after_blocks(entering: jax.Array, left: jax.Array) -> jax.Array:
        return jnp.where(blocks > 0, left[blocks - 1], entering)

    outputs, of_blocks = blocks_fn(params, seam, window)
    return outputs, jax.tree.map(after_blocks, seam.forward, of_blocks.forward)
