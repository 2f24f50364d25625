"""One direction of one layer, for any Flax NNX cell."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from longrnn.arrays import AnyArray, Tree
from longrnn.errors import LongRNNError
from longrnn.kernels.choice import portable_backend
from longrnn.kernels.portable import Backend
from longrnn.kernels.types import Leeway


class Lookup(NamedTuple):
    """Embeddings that have not been looked up yet, so that an LSTM can fold a small table into its input weights."""

    table: Float[Array, "row feature"]
    ids: Int[Array, "position lane"]


Inputs = Float[Array, "position lane feature"] | Lookup
Flags = ArrayLike | None
"""Where documents start, or end: `[position, lane]`. None stands for nowhere."""
Cell = Any
"""A Flax NNX recurrent cell. They share no base class: each has `initialize_carry` and `__call__(carry, inputs)`."""


class Directions(NamedTuple):
    """One recurrent layer over one window, with a cell, an entering carry and resets for each of its directions."""

    cells: Sequence[Cell]
    """One, or two that run against each other."""
    carries: Sequence[Tree]
    inputs: Inputs
    resets: Sequence[Array]
    reverse: bool = False
    """Whether a single direction runs from right to left."""
    block: int = 0
    """If not 0, there is no gradient, and a carry is wanted after every so many positions: `[block, lane, ...]`."""


class LayerResults(NamedTuple):
    """The carries that leave each direction, and their outputs side by side."""

    carries: list[Tree]
    outputs: Float[Array, "position lane unit"]
    leeways: Sequence[Leeway] = ()
    """For an LSTM in blocks, those of the cell states that enter them."""


class WindowCell(nnx.Module):
    """A cell that takes a whole window at once, in one direction or in two, faster than a scan of its `__call__`."""

    backend: Backend
    recurrent_weights: ClassVar[str] = "hidden_weights"
    """The path of the matrix that multiplies the carry."""

    @classmethod
    def run_directions(cls, layer: Directions) -> LayerResults:
        """Run a layer whose cells are of this class."""
        raise NotImplementedError

    def run(
        self, carry: Tree, inputs: Inputs, resets: Bool[Array, "position lane"], *, reverse: bool
    ) -> tuple[Tree, Float[Array, "position lane hidden"]]:
        """Take a window in one direction. Gives the last carry and the outputs."""
        carries, outputs, _ = self.run_directions(Directions([self], [carry], inputs, [resets], reverse))
        return carries[0], outputs


def are_window_cells(cells: Sequence[Cell]) -> bool:
    """Whether a layer's cells can run together, as cells of one kind whose behaviour no subclass has changed."""
    kind = type(cells[0])
    same = issubclass(kind, WindowCell) and all(type(cell) is kind for cell in cells)
    return same and stands_for_call(kind, "run", "run_directions") and kind.run is WindowCell.run


def stands_for_call(kind: type, *methods: str) -> bool:
    """Whether a class has one of these methods, and no subclass has overridden `__call__` since it was written."""
    for base in kind.__mro__:
        if vars(base).keys() & methods:
            return True
        if "__call__" in vars(base):
            break
    return False


def checked(
    layer: str, given: AnyArray | Lookup, features: int, starts: Flags, ends: Flags
) -> tuple[Inputs, tuple[Array, Array]]:
    """Give a layer's inputs, and its flags for starts and ends, as JAX's arrays. Other shapes are refused."""
    inputs = jax.tree.map(jnp.asarray, given)
    shape = (*inputs.ids.shape, inputs.table.shape[-1]) if isinstance(inputs, Lookup) else inputs.shape
    starts, ends = (jnp.zeros(shape[:2], bool) if flag is None else jnp.asarray(flag, bool) for flag in (starts, ends))
    if shape[2:] != (features,) or not starts.shape == ends.shape == shape[:2]:
        raise LongRNNError(
            f"The {layer} takes inputs [position, lane, {features}] and flags [position, lane], but got "
            f"{shape}, {starts.shape} and {ends.shape}."
        )
    return inputs, (starts, ends)


def dense(inputs: Inputs) -> Float[Array, "position lane feature"]:
    """The inputs as floats, with embeddings looked up."""
    return portable_backend().lookup(*inputs) if isinstance(inputs, Lookup) else inputs


def side_by_side(layer: Directions, loop: Callable[..., tuple[Tree, Array]]) -> LayerResults:
    """Run a layer's directions one after the other. `loop(fn, carry, positions, reverse=)` calls `fn` on blocks."""
    inputs = layer.inputs

    def run_block(cell: Cell, reverse: bool, carry: Tree, part: tuple[Array, Array]) -> tuple[Tree, Array]:
        rows, resets = part
        given = inputs._replace(ids=rows) if isinstance(inputs, Lookup) else rows
        return run(cell, carry, given, resets, reverse=reverse)

    rows = inputs.ids if isinstance(inputs, Lookup) else inputs
    results = [
        loop(functools.partial(run_block, cell, n == 1), layer.carries[n], (rows, layer.resets[n]), reverse=n == 1)
        for n, cell in enumerate(layer.cells)
    ]
    return LayerResults([carry for carry, _ in results], jnp.concatenate([outputs for _, outputs in results], axis=-1))


def fresh_carry(cell: Cell, lanes: int, features: int) -> Tree:
    """The carry with which documents begin."""
    return cell.initialize_carry((lanes, features), nnx.Rngs(0))


def reset_lanes(carry: Tree, fresh: Tree, resets: Bool[Array, " lane"]) -> Tree:
    """The carry with some lanes started afresh. A select, since a product would let a NaN cross."""
    return jax.tree.map(lambda new, old: jax.vmap(jnp.where)(resets, new, old), fresh, carry)


def run(
    cell: Cell, carry: Tree, inputs: Inputs, resets: Bool[Array, "position lane"], *, reverse: bool
) -> tuple[Tree, Float[Array, "position lane hidden"]]:
    """Run one direction of any cell: by its own `run`, or else by a scan of its `__call__`."""
    if stands_for_call(type(cell), "run", "run_directions"):
        return cell.run(carry, inputs, resets, reverse=reverse)
    features = dense(inputs)
    fresh = fresh_carry(cell, *features.shape[1:])

    def step(carry: Tree, position: tuple[Array, Array]) -> tuple[Tree, Array]:
        features, reset = position
        return cell(reset_lanes(carry, fresh, reset), features)

    return portable_backend().scan(step, carry, (features, resets), reverse=reverse)
