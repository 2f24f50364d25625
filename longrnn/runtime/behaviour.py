"""A few numbers that tell whether a user's network or loss still computes what it did, though no code is stored.

Its traced program changes with the kernel and with the version of JAX. Its results on fixed weights and inputs do not,
beyond rounding. NumPy promises never to change the numbers of `RandomState`, from which those are drawn.
"""

import zlib
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.data.packing import Shape
from longrnn.data.windows import Window
from longrnn.runtime.network import Network
from longrnn.runtime.structure import Params
from longrnn.stitch.mixing import tolerance_of

_SAMPLE = Shape(lanes=3, window=12)
_SUMS = 8
_PATTERN_LENGTH = 1009
"""A prime, so that a matrix's rows differ."""
_TOLERANCE = 1e-3

Behaviour = dict[str, Sequence[float]]
"""`sums` of the results, each with other random signs, and the `errors` that rounding may give them."""


def behaviour_of(network: Network, *, training: bool) -> Behaviour:
    """Measure a network's scores. In `training` dropout is on, and the user's loss is measured beside them."""
    return network.shared(("behaviour", training), lambda: _measured(network, training))


def behaves_alike(one: Behaviour, other: Behaviour) -> bool:
    """Say whether two measurements differ by no more than rounding."""
    if len(one["sums"]) != len(other["sums"]):
        return False
    return bool(np.all(np.abs(np.subtract(one["sums"], other["sums"])) <= np.maximum(one["errors"], other["errors"])))


def sample_window(network: Network, shape: Shape, *, training: bool) -> Window:
    """Draw a window in which each lane is one document."""
    rng = np.random.RandomState(0)
    shapes = network.window_shapes(shape, training=training)

    def drawn(array: jax.ShapeDtypeStruct, limit: int) -> np.ndarray:
        if np.issubdtype(array.dtype, np.floating):
            return rng.normal(size=array.shape).astype(array.dtype)
        return rng.randint(limit, size=array.shape, dtype=np.int64).astype(array.dtype)

    starts = np.zeros(shapes.starts.shape, bool)
    starts[0] = True
    window = Window(drawn(shapes.inputs, network.sizes.ids), starts, starts[::-1].copy())
    if width := network.sizes.beside_ids:
        rows = window.inputs.reshape(*starts.shape, network.stride.width, -1)
        rows[..., -width:] = rng.normal(size=rows[..., -width:].shape).astype(np.float32).view(np.int32)
    if not training:
        return window
    targets = drawn(shapes.targets, network.sizes.classes)
    weights = np.ones(shapes.weights.shape, np.float32)
    window = window._replace(targets=targets, weights=weights, noise=drawn(shapes.noise, 2**32))
    if not network.reads_documents:
        return window
    by_lane = drawn(shapes.documents, 2**32).reshape(*starts.shape, -1)[:1, :, :1] | 1
    documents = by_lane.repeat(shape.window, 0).repeat(network.stride.length, 2)
    return window._replace(documents=documents.reshape(shapes.documents.shape))


def _measured(network: Network, training: bool) -> Behaviour:
    plain = type(network)(network.architecture, network.sizes, "portable", own=network.own, head=network.head)

    def results(window: Window) -> list[jax.Array]:
        ((layer, states), _, _), context = plain.run_with_context(_fixed_weights(plain.shapes), None, window)
        found = [layer(states)]
        if training and plain.head.own_loss:
            found.append(plain.head.own_losses(found[0], plain.labelled(window).targets))
        return [*found, *context.losses.values()]

    window = sample_window(plain, _SAMPLE, training=training)
    with jax.default_matmul_precision("highest"):
        tolerance = tolerance_of(results, window, usual=_TOLERANCE)
        arrays = jax.device_get(jax.jit(results)(window))
    sums = []
    errors = []
    rng = np.random.RandomState(0)
    for array in arrays:
        values = np.nan_to_num(np.ravel(array).astype(np.float64), posinf=0, neginf=0)
        values = np.arcsinh(values)  # or a masked class's score of -1e9 would drown the others
        sums += [float(values @ rng.choice([-1.0, 1.0], len(values))) for _ in range(_SUMS)]
        errors += [tolerance * float(np.linalg.norm(values))] * _SUMS
    return {"sums": sums, "errors": errors}


def _fixed_weights(shapes: Params) -> Params:
    """Weights of the usual size, which depend only on their names and shapes."""
    params = {}
    for name, array in shapes.items():
        pattern = np.random.RandomState(zlib.crc32(name.encode())).normal(size=_PATTERN_LENGTH)
        is_matrix = array.ndim > 1 and not name.endswith("embedding")
        scale = (array.size // max(1, array.shape[-1]) or 1) ** -0.5 if is_matrix else 0.7
        places = jnp.arange(array.size, dtype=np.uint32) % _PATTERN_LENGTH
        params[name] = jnp.asarray(scale * pattern, np.float32)[places].reshape(array.shape)
    return params
