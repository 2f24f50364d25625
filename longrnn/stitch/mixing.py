"""A test, on a few positions, that a user's loss function lets nothing but the seam pass between positions or lanes."""

import logging
from collections.abc import Callable, Sequence

import jax
import numpy as np

from longrnn.arrays import Tree
from longrnn.errors import LongRNNError
from longrnn.stitch.order import WindowFn
from longrnn.stitch.seam import Seam
from longrnn.stitch.sweeps import Sweeps

_POSITIONS = 16
_PIECE = 2
_ROUNDINGS = 100
"""How many roundings of the loss's dtype two sums may differ by."""
_HALF_PRECISION_TOLERANCE = 0.03
_IF_MEANT = "If that is meant, pass check=False to value_and_grad."

log = logging.getLogger(__name__)


def tolerance_of(function: Callable[..., object], *arguments: object, usual: float) -> float:
    """Give the relative difference that rounding may make: the `usual` one, unless the function uses 16-bit floats."""
    return _HALF_PRECISION_TOLERANCE if "f16[" in str(jax.make_jaxpr(function)(*arguments)) else usual


def require_no_mixing(loss_fn: WindowFn, losses: Sweeps, params: Tree, seam: Seam, windows: Sequence[Tree]) -> None:
    """Raise `LongRNNError` if the loss depends on how it is cut, or if its lanes affect each other.

    `losses` are the sweeps of `loss_fn`.
    """

    def loss(*parts: Tree) -> np.ndarray:
        with jax.default_matmul_precision("highest"):  # a GPU may round windows of two lengths differently
            return np.array(list(losses(params, seam, parts)))

    try:
        sample = _sample(windows)
        length = len(jax.tree.leaves(sample)[0])
        whole = loss(sample)
        pieces = loss(*(jax.tree.map(lambda x, at=at: x[at : at + _PIECE], sample) for at in range(0, length, _PIECE)))
        crossed = [loss(variant) for variant in _lane_variants(sample, seam)]
    except (TypeError, ValueError, IndexError) as error:  # its windows are not arrays by position, or have one length
        log.debug(f"The loss function could not be tested on smaller windows: {error}")
        return
    usual = _ROUNDINGS * float(jax.numpy.finfo(whole.dtype).eps)
    tolerance = tolerance_of(loss_fn, params, seam, sample, usual=usual) * np.abs(pieces).sum()
    if abs(whole.sum() - pieces.sum()) > tolerance:
        raise LongRNNError(
            f"The stitched gradient would be wrong: over {length} positions the loss is {whole.sum():.6g} in one "
            f"window and {pieces.sum():.6g} in windows of {_PIECE}. The function mixes positions outside its seam, or "
            "its loss is not a sum. Pass the seam to each layer, use longrnn.nn.Conv for a convolution, and carry any "
            f"other state in the seam. {_IF_MEANT}"
        )
    if crossed and abs(whole + crossed[0] - crossed[1] - crossed[2]).sum() > tolerance:
        raise LongRNNError(
            "The loss function mixes lanes, so the result depends on which documents share a batch. Normalise each "
            f"position by itself, as nnx.LayerNorm does, and keep to the axes [position, lane, ...]. {_IF_MEANT}"
        )


def _sample(windows: Sequence[Tree]) -> Tree:
    """The first few positions as one window, which divides into pieces."""
    sample = jax.tree.map(lambda x: np.asarray(x[:_POSITIONS]), windows[0])
    for index in range(1, len(windows)):
        if len(jax.tree.leaves(sample)[0]) >= _POSITIONS:
            break
        sample = jax.tree.map(lambda x, more: np.concatenate([x, more[:_POSITIONS]]), sample, windows[index])
    if len({len(leaf) for leaf in jax.tree.leaves(windows[0])}) > 1:
        raise ValueError("its arrays differ in length")
    length = min(_POSITIONS, len(jax.tree.leaves(sample)[0]) // _PIECE * _PIECE)
    return jax.tree.map(lambda x: x[:length], sample)


def _lane_variants(sample: Tree, seam: Seam) -> list[Tree]:
    """The sample read backwards in all lanes, in the first alone, and in the others; or nothing if it has no lanes.

    If the loss is a sum over lanes, the sample's and the first variant's add up to those of the other two.
    """
    lanes = {leaf.shape[1:2] for leaf in jax.tree.leaves(sample)} | {leaf.shape[:1] for leaf in jax.tree.leaves(seam)}
    if len(lanes) > 1 or lanes <= {(), (1,)}:
        return []

    def reversed_in(which: slice, array: np.ndarray) -> np.ndarray:
        changed = array.copy()
        changed[:, which] = array[::-1, which]
        return changed

    choices = (slice(None), slice(1), slice(1, None))
    return [jax.tree.map(lambda array, which=which: reversed_in(which, array), sample) for which in choices]
