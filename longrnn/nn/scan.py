"""One direction of one layer, for any Flax NNX cell."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from longrnn.errors import LongRNNError
from longrnn.kernels.backend import Backend
from longrnn.kernels.choice import portable_backend
from longrnn.kernels.types import Leeway


class Lookup(NamedTuple):
    """Embeddings that have not been looked up yet, so that an LSTM can fold a small table into its input weights."""

    table: Float[Array, "row feature"]
    ids: Int[Array, "position lane"]


Inputs = Float[Array, "position lane feature"] | Lookup


class WindowCell(nnx.Module):
    """A cell that takes a whole window at once, in one direction or in two, faster than a scan of its `__call__`."""

    backend: Backend
    recurrent_weights: ClassVar[str] = "hidden_weights"
    """The path of the matrix that multiplies the carry."""

    def joins_directions(self, lanes: int) -> bool:
        """Whether a second direction in the same call would take hardly any more time."""
        return self.backend.joins_directions(lanes)

    @classmethod
    def run_directions(
        cls,
        cells: Sequence[Any],
        carries: Sequence[Any],
        inputs: Inputs,
        flags: Sequence[Any],
        *,
        reverse: bool = False,
    ) -> tuple[list[Any], Float[Array, "position lane unit"]]:
        """Run one cell, or two against each other. Gives their last carries, and their outputs side by side."""
        raise NotImplementedError

    @classmethod
    def run_blocks(
        cls, cells: Sequence[Any], carries: Sequence[Any], inputs: Inputs, flags: Sequence[Any], block: int
    ) -> tuple[list[Any], Float[Array, "position lane unit"], list[Leeway] | None]:
        """Run likewise without a gradient, and give the carry that leaves each block.

        An LSTM also gives the leeway of the cell state that enters each.
        """
        raise NotImplementedError

    def run(
        self, carry: Any, inputs: Inputs, resets: Bool[Array, "position lane"], *, reverse: bool
    ) -> tuple[Any, Float[Array, "position lane hidden"]]:
        """Take a window in one direction. Gives the last carry and the outputs."""
        carries, outputs = self.run_directions([self], [carry], inputs, [resets], reverse=reverse)
        return carries[0], outputs


def are_window_cells(cells: Sequence[Any]) -> bool:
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


def checked_flags(layer: str, inputs: Inputs, features: int, starts: Any, ends: Any) -> tuple[Array, Array]:
    """The flags for starts and ends, which are False by default. Inputs or flags of another shape are refused."""
    shape = (*inputs.ids.shape, inputs.table.shape[-1]) if isinstance(inputs, Lookup) else inputs.shape
    starts, ends = (jnp.zeros(shape[:2], bool) if flag is None else jnp.asarray(flag, bool) for flag in (starts, ends))
    if shape[2:] != (features,) or not starts.shape == ends.shape == shape[:2]:
        raise LongRNNError(
            f"The {layer} takes inputs [position, lane, {features}] and flags [position, lane], but got "
            f"{shape}, {starts.shape} and {ends.shape}."
        )
    return starts, ends


def dense(inputs: Inputs) -> Float[Array, "position lane feature"]:
    """The inputs as floats, with embeddings looked up."""
    return portable_backend().lookup(*inputs) if isinstance(inputs, Lookup) else inputs


def positionwise(inputs: Inputs) -> tuple[Array, Callable[[Array], Inputs]]:
    """The array that has a row for each position, and a function that makes inputs of any part of it."""
    if isinstance(inputs, Lookup):
        return inputs.ids, lambda ids: Lookup(inputs.table, ids)
    return inputs, lambda features: features


def side_by_side(
    direction: Callable[..., Any], cells: Sequence[Any], carries: Sequence[Any], inputs: Inputs, flags: Sequence[Array]
) -> tuple[list[Any], Float[Array, "position lane unit"]]:
    """A layer's directions, one after the other, by a function like `run`."""
    results = [direction(cell, carries[n], inputs, flags[n], reverse=n == 1) for n, cell in enumerate(cells)]
    return [carry for carry, _ in results], jnp.concatenate([outputs for _, outputs in results], axis=-1)


def fresh_carry(cell: Any, lanes: int, features: int) -> Any:
    """The carry with which documents begin."""
    return cell.initialize_carry((lanes, features), nnx.Rngs(0))


def reset_lanes(carry: Any, fresh: Any, resets: Bool[Array, " lane"]) -> Any:
    """The carry with some lanes started afresh. A select, since a product would let a NaN cross."""
    return jax.tree.map(lambda new, old: jax.vmap(jnp.where)(resets, new, old), fresh, carry)


def run(
    cell: Any, carry: Any, inputs: Inputs, resets: Bool[Array, "position lane"], *, reverse: bool
) -> tuple[Any, Float[Array, "position lane hidden"]]:
    """Run one direction of any cell: by its own `run`, or else by a scan of its `__call__`."""
    if stands_for_call(type(cell), "run", "run_directions"):
        return cell.run(carry, inputs, resets, reverse=reverse)
    features = dense(inputs)
    fresh = fresh_carry(cell, *features.shape[1:])

    def step(carry: Any, position: tuple[Array, Array]) -> tuple[Any, Array]:
        features, reset = position
        return cell(reset_lanes(carry, fresh, reset), features)

    return portable_backend().scan(step, carry, (features, resets), reverse=reverse)
