"""The rules of a `Layer`, each tried on a few positions. They are what makes its results the same for any window."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from longrnn.arrays import AnyArray, Tree
from longrnn.errors import LongRNNError
from longrnn.nn.layer import Layer, call, require_sizes
from longrnn.stitch.mixing import tolerance_of

TOLERANCE = 1e-4
_PIECE = 7
_POSITIONS = 3 * _PIECE
_LANES = 3
_RESET = 10
"""The position, inside the second piece, at which the middle lane begins another document."""

_BREACHES = {
    "ahead": (
        "looks ahead: an output changed with a later input. Let it read only earlier positions, and run it with "
        "reverse=True for the other direction."
    ),
    "lanes": (
        "does not keep its lanes apart: one lane's results changed with another's inputs. Its inputs are [position, "
        "lane, feature], so normalise each position by itself, and reset each lane by itself."
    ),
    "resets": (
        "does not obey resets: what came before one changed the results after it. Where resets[position, lane] is "
        "true, go on as from the initial carry. That includes the first position."
    ),
    "carry": (
        "does not use its carry: three windows gave other outputs than one. Begin from the carry that it is given, "
        "and return one that holds all it needs of the positions so far."
    ),
    "gradient": (
        "loses the gradient of its carry: three windows gave another gradient than one. Do not stop the gradient at "
        "the carry, and give the carry its cotangent in any custom_vjp."
    ),
    "finite": "returned a carry that is not finite, which training would take for a divergence. Keep it finite.",
}

Trials = Mapping[str, tuple[Tree, Tree]]
"""For each rule, two results that are equal if it holds."""


def check(layer: Layer, features: int) -> None:
    """Raise `LongRNNError`, naming the rule that is broken, unless a layer for so many input `features` keeps them all.

    It must use its carry, in the gradient too, obey resets, keep lanes apart, and not look ahead. Training runs this
    on every layer of your own. The weights are first moved off their values, since zeros would hide what they do later.
    """
    if not isinstance(layer, Layer):
        raise LongRNNError(f"nn.check takes a longrnn.nn.Layer, and got a {type(layer).__name__}.")
    require_sizes(features=features)
    graph, weights, *rest = nnx.split(layer, nnx.Param, ...)
    row = jax.ShapeDtypeStruct((features,), jnp.result_type(np.float32, *jax.tree.leaves(weights)))

    def tried(weights: Tree) -> Trials:
        return trials(nnx.merge(graph, moved(weights), *rest), row)

    with jax.default_matmul_precision("highest"):
        judge(type(layer).__name__, jax.jit(tried)(weights), tolerance_of(tried, weights, usual=TOLERANCE))


def trials(layer: Layer, row: Tree) -> Trials:
    """Try each rule, on inputs of which each position and lane has the shapes `row`. It can be traced."""
    rng = np.random.RandomState(0)

    def drawn() -> Tree:
        return jax.tree.map(lambda x: jnp.asarray(rng.normal(size=(_POSITIONS, _LANES, *x.shape))).astype(x.dtype), row)

    def changed(where: np.ndarray) -> Tree:
        def mixed(other: Array, own: Array) -> Array:
            return jnp.where(where.reshape(*where.shape, *[1] * (own.ndim - 2)), other, own)

        return jax.tree.map(mixed, others, inputs)

    @jax.jit
    def run(inputs: Tree, carry: Tree, resets: Array) -> tuple[Array, Tree]:
        return call(layer, inputs, carry, resets)

    def whole(inputs: Tree) -> Array:
        return run(inputs, initial, resets)[0]

    def in_pieces(inputs: Tree) -> Array:
        carry = initial
        outputs = []
        for start in range(0, _POSITIONS, _PIECE):
            piece, flags = jax.tree.map(lambda x, start=start: x[start : start + _PIECE], (inputs, resets))
            output, carry = run(piece, carry, flags)
            outputs.append(output)
        return jnp.concatenate(outputs)

    inputs = drawn()
    others = drawn()
    positions, lanes = np.indices((_POSITIONS, _LANES))
    resets = (positions == 0) | ((positions == _RESET) & (lanes == 1))
    initial = layer.initial_carry(_LANES)
    outputs, leaving = run(inputs, initial, resets)
    later_changed, _ = run(changed(positions > _RESET), initial, resets | (positions == _RESET + 2))
    lane_changed = run(changed(lanes == 0), initial, resets | ((lanes == 0) & (positions == _PIECE)))
    earlier_changed = run(changed((positions < _RESET) & (lanes == 1)), run(others, initial, resets)[1], resets)
    since_reset = (positions >= _RESET) | (lanes != 1)
    pieced, pull_pieces = jax.vjp(in_pieces, inputs)
    cotangent = jnp.asarray(rng.normal(size=outputs.shape)).astype(outputs.dtype)
    finite = jax.tree.map(lambda x: jnp.isfinite(x).all(), leaving)
    return {
        "ahead": (later_changed[: _RESET + 1], outputs[: _RESET + 1]),
        "lanes": (_after_first_lane(*lane_changed), _after_first_lane(outputs, leaving)),
        "resets": (earlier_changed[0][since_reset], outputs[since_reset]),
        "carry": (pieced, outputs),
        "gradient": (pull_pieces(cotangent), jax.vjp(whole, inputs)[1](cotangent)),
        "finite": (finite, jax.tree.map(jnp.ones_like, finite)),
    }


def judge(name: str, results: Trials, tolerance: float) -> None:
    """Raise `LongRNNError` for the first rule whose trial the layer of this `name` has failed."""
    for rule, breach in _BREACHES.items():
        found, expected = (jax.tree.leaves(jax.device_get(each)) for each in results[rule])
        pairs = (pair for pair in zip(found, expected, strict=True) if pair[0].dtype != jax.dtypes.float0)
        if any(differ(*pair, tolerance) for pair in pairs):
            raise LongRNNError(f"The layer {name} {breach}")


def moved(weights: Tree) -> Tree:
    """Add a fixed pattern to the weights, which is small beside the usual ones of a layer of their size."""

    def with_pattern(array: Array) -> Array:
        fan_in = array.size // array.shape[-1] if array.ndim else 1
        pattern = jnp.cos(jnp.arange(array.size) * 2.399).reshape(array.shape) * 0.3 * fan_in**-0.5
        return array + pattern.astype(array.dtype)

    return jax.tree.map(with_pattern, weights)


def differ(found: AnyArray, expected: AnyArray, tolerance: float) -> bool:
    """Say whether two results are further apart than the tolerance, relative to the largest that is expected."""
    found, expected = (np.asarray(array, np.complex128) for array in (found, expected))
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return not np.allclose(found, expected, rtol=0, atol=tolerance * scale, equal_nan=True)


def _after_first_lane(outputs: Array, carry: Tree) -> Tree:
    return outputs[:, 1:], jax.tree.map(lambda x: x[1:], carry)
