"""The protocol of a layer that reads one way, and what the context needs to run one in either direction."""

import functools
from abc import abstractmethod

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike
from jaxtyping import Array

from longrnn.arrays import AnyArray, Tree
from longrnn.errors import LongRNNError, quote
from longrnn.kernels.choice import layer_backend
from longrnn.nn.blocks import Recording, block_carries
from longrnn.nn.remat import recorded
from longrnn.nn.scan import Lookup, dense
from longrnn.stitch.seam import BACKWARD, FORWARD, Carries, Seam

_HALF_WORD = 16
"""The bits of an integer that each of its two floats holds."""


class Layer(nnx.Module):
    """A layer that reads from left to right, with a carry that holds all it knows of earlier positions.

    Run it with `context.run(layer, inputs)`, or from right to left with `reverse=True`. The context hands the carry
    from window to window, so results and gradients are those of one whole pass. `longrnn.nn.check` tests the rules.
    """

    @abstractmethod
    def initial_carry(self, lanes: int) -> Tree:
        """Give the carry with which a document begins: any pytree of arrays whose first axis is the lane."""

    @abstractmethod
    def __call__(self, inputs: Array, carry: Tree, resets: Array) -> tuple[Array, Tree]:
        """Give the outputs for `inputs[position, lane, feature]`, and the carry after the last position.

        Where `resets[position, lane]` is true a document begins, and nothing before it may count, not even the carry.
        """


def linear_scan(a: ArrayLike, b: ArrayLike, carry: ArrayLike, resets: ArrayLike) -> tuple[Array, Array]:
    """Give all `h[t] = a[t] * h[t - 1] + b[t]`, real or complex, and the last.

    `b` is `[position, lane, ...]`, and `a` broadcasts to it. The `carry`, `[lane, ...]`, comes before the first
    position. Where `resets[position, lane]` is true, `h[t - 1]` counts as 0. It has a reverse-mode gradient only.
    """
    dtype = jnp.result_type(a, b, carry, float)
    factors, addends, first = (jnp.asarray(array, dtype) for array in (a, b, carry))
    flags = jnp.asarray(resets, bool)
    try:
        shape = jnp.broadcast_shapes(factors.shape, addends.shape, (1, *first.shape))
    except ValueError:
        shape = ()
    if flags.ndim != 2 or shape[:2] != flags.shape:
        raise LongRNNError(
            "linear_scan takes a and b as [position, lane, ...], the carry as [lane, ...] and resets as [position, "
            f"lane], but got {factors.shape}, {addends.shape}, {first.shape} and {flags.shape}."
        )
    first = jnp.broadcast_to(first, shape[1:])
    if 0 in shape:
        return jnp.zeros(shape, dtype), first

    def units(array: Array, axes: int) -> Array:
        """Broadcast to the last axes, of which so many come before the units, and flatten the units."""
        return jnp.broadcast_to(array, shape[2 - axes :]).reshape(*shape[2 - axes : 2], -1)

    is_constant = factors.ndim <= len(shape) - 2
    arrays = (units(factors, 0 if is_constant else 2), units(addends, 2), units(first, 1))
    states = layer_backend().scans.affine(*arrays, flags).reshape(shape)
    return states, states[-1]


def require_sizes(**sizes: object) -> None:
    """Refuse a layer's size that is no positive whole number."""
    for name, size in sizes.items():
        if not isinstance(size, int) or size < 1:
            raise LongRNNError(f"{name} is {quote(size)}. It must be a whole number, and at least 1.")


def looked_up(inputs: Tree) -> Tree:
    """Give a layer's inputs with any `Lookup` done."""
    return dense(inputs) if isinstance(inputs, Lookup) else inputs


class Directed:
    """A layer in one direction, as a function of a window and its seam, which is what a `Stack` is too."""

    def __init__(self, layer: Layer, *, reverse: bool) -> None:
        self._layer = layer
        self._side = BACKWARD if reverse else FORWARD

    def fresh_seam(self, lanes: int) -> Seam:
        """The carry with which documents begin."""
        return self._seam_of(jax.tree.map(_as_floats, self._layer.initial_carry(lanes)))

    def __call__(
        self,
        inputs: Tree,
        seam: Seam,
        starts: AnyArray,
        ends: AnyArray,
        *,
        noise: AnyArray | None,
        remat_block: int | None,
    ) -> tuple[Array, Seam]:
        """The outputs, and the carry that leaves. Under remat, only the inputs are kept for the backward pass."""
        run = jax.checkpoint(self._run) if remat_block else self._run
        carry, outputs = run(seam[self._side][0], (looked_up(inputs), (starts, ends)[self._side]))
        return outputs, self._seam_of(carry)

    def record(
        self, inputs: Tree, seam: Seam, starts: AnyArray, ends: AnyArray, recording: Recording
    ) -> tuple[Array, Seam]:
        """The outputs, and in place of the carry that leaves, its `BlockCarries`."""
        side = self._side
        (entering,) = seam[side]
        positions = (looked_up(inputs), (starts, ends)[side])
        left, outputs = recorded(self._run, entering, positions, recording.block, reverse=side == BACKWARD)
        return outputs, self._seam_of(block_carries(entering, left, side, recording.tolerance))

    def _run(self, stored: Tree, positions: tuple[Tree, AnyArray]) -> tuple[Tree, Array]:
        turned = functools.partial(jax.tree.map, lambda x: x[::-1] if self._side == BACKWARD else x)
        inputs, resets = turned(jax.tree.map(jnp.asarray, positions))
        initial = self._layer.initial_carry(resets.shape[1])
        outputs, carry = call(
            self._layer, inputs, jax.tree.map(_from_floats, jax.tree.map(jnp.asarray, stored), initial), resets
        )
        return jax.tree.map(_as_floats, carry), turned(outputs)

    def _seam_of(self, carry: Tree) -> Seam:
        carries: Carries = (carry,)
        return Seam((), carries) if self._side == BACKWARD else Seam(carries, ())


def call(layer: Layer, inputs: Tree, carry: Tree, resets: Array) -> tuple[Array, Tree]:
    """Call a layer, and refuse results of the wrong shapes."""
    name = f"The layer {type(layer).__name__}"
    positions, lanes = resets.shape
    entering = jax.tree.map(jnp.shape, carry)
    if any(jnp.shape(leaf)[:1] != (lanes,) for leaf in jax.tree.leaves(carry)):
        raise LongRNNError(f"{name} has the initial carry {entering} for {lanes} lanes. Put the lanes first.")
    result = layer(inputs, carry, resets)
    if not (isinstance(result, tuple) and len(result) == 2):
        raise LongRNNError(f"{name} gave {quote(result)}. It must return its outputs and its carry.")
    outputs, leaving = result
    if getattr(outputs, "shape", ())[:2] != (positions, lanes):
        raise LongRNNError(
            f"{name} gave outputs of the shape {jax.tree.map(jnp.shape, outputs)} for {positions} positions in "
            f"{lanes} lanes. It must return an array [position, lane, feature], and then its carry."
        )
    if _outline(leaving) != _outline(carry):
        raise LongRNNError(
            f"{name} was given the carry {_outline(carry)}, and returned {_outline(leaving)}. Its initial_carry must "
            "have the shapes and the kinds of number that it returns."
        )
    return outputs, leaving


def _outline(carry: Tree) -> Tree:
    """Each array's kind of number and its shape, as text."""
    kinds = {"c": "complex", "i": "int", "u": "int", "b": "bool"}
    return jax.tree.map(lambda x: f"{kinds.get(jnp.result_type(x).kind, 'float')}{list(jnp.shape(x))}", carry)


def _as_floats(leaf: ArrayLike) -> Array:
    """A carry's array as real floats, which is all that seams are stored and differentiated as. Nothing is lost."""
    array = jnp.asarray(leaf)
    if jnp.iscomplexobj(array):
        return jnp.stack([array.real, array.imag], axis=-1)
    if jnp.issubdtype(array.dtype, jnp.integer):
        wide = array.astype(jnp.promote_types(array.dtype, jnp.uint32 if array.dtype.kind == "u" else jnp.int32))
        return jnp.stack(jnp.divmod(wide, 1 << _HALF_WORD), axis=-1).astype(float)
    return array.astype(float if array.dtype == bool else jnp.promote_types(array.dtype, jnp.float32))


def _from_floats(stored: Array, like: ArrayLike) -> Array:
    """Undo `_as_floats`."""
    dtype = jnp.result_type(like)
    if jnp.issubdtype(dtype, jnp.complexfloating):
        return jax.lax.complex(stored[..., 0], stored[..., 1])
    if jnp.issubdtype(dtype, jnp.integer):
        high, low = jnp.unstack(stored.astype(int), axis=-1)
        return ((high << _HALF_WORD) + low).astype(dtype)
    return jnp.asarray(stored, dtype if dtype.itemsize < 4 else None)
