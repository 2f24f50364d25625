"""A convolution over positions that is exact under any window, because its carries are its last few inputs."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from longrnn.arrays import AnyArray, Tree
from longrnn.nn.blocks import Recording, block_carries
from longrnn.nn.layer import require_sizes
from longrnn.nn.scan import Flags, Inputs, Lookup, checked, dense
from longrnn.stitch.seam import BACKWARD, FORWARD, Seam


class Conv(nnx.Module):
    """A convolution over `kernel_size` positions, with zeros beyond each document's ends.

    It is centred, with one position more on the left if `kernel_size` is even. A `causal` one reads only the position
    itself and earlier ones, as a language model must. `kernel` and `bias` are laid out as in `nnx.Conv`.
    """

    def __init__(
        self, in_features: int, out_features: int, kernel_size: int, *, causal: bool = False, rngs: nnx.Rngs
    ) -> None:
        require_sizes(in_features=in_features, out_features=out_features, kernel_size=kernel_size)
        self.in_features = in_features
        self.out_features = out_features
        left = kernel_size - 1 if causal else kernel_size // 2
        self.reach = (left, kernel_size - 1 - left)
        """How many positions it reads to the left and to the right."""
        initial = nnx.initializers.lecun_normal()
        self.kernel = nnx.Param(initial(rngs.params(), (kernel_size, in_features, out_features), jnp.float32))
        self.bias = nnx.Param(jnp.zeros(out_features, jnp.float32))

    def fresh_seam(self, lanes: int) -> Seam:
        """The carries with which documents begin: `[lane, distance, feature]` for each side that it reads."""
        dtype = self.bias[...].dtype
        return Seam(*((jnp.zeros((lanes, reach, self.in_features), dtype),) if reach else () for reach in self.reach))

    def __call__(
        self,
        inputs: AnyArray | Lookup,
        seam: Seam | None = None,
        starts: Flags = None,
        ends: Flags = None,
        *,
        noise: AnyArray | None = None,
        remat_block: int | None = None,
    ) -> tuple[Float[Array, "position lane feature"], Seam]:
        """The outputs, and the carries that leave the window. The arguments are those of a `Stack`.

        With `remat_block`, the backward pass shifts the inputs again and does not keep them. The result is the same.
        """
        del noise  # it has no dropout
        given, flags = checked("convolution", inputs, self.in_features, starts, ends)
        seam = self.fresh_seam(flags[0].shape[1]) if seam is None else jax.tree.map(jnp.asarray, seam)

        def run(inputs: Inputs, seam: Seam) -> tuple[Array, Seam]:
            outputs, leaving = self._convolved(inputs, seam, flags, len(flags[0]))
            return outputs, jax.tree.map(lambda carries: carries[0], leaving)

        return (jax.checkpoint(run) if remat_block else run)(given, seam)

    def record(
        self, inputs: Inputs, seam: Seam, starts: Array, ends: Array, recording: Recording
    ) -> tuple[Array, Seam]:
        """The outputs, and in place of each carry that leaves, its `BlockCarries`."""
        outputs, leaving = self._convolved(inputs, seam, (starts, ends), recording.block)

        def records(side: int) -> tuple[Tree, ...]:
            return tuple(block_carries(first, leaving[side][0], side, recording.tolerance) for first in seam[side])

        return outputs, Seam(records(FORWARD), records(BACKWARD))

    def _convolved(self, inputs: Inputs, seam: Seam, flags: tuple[Array, Array], block: int) -> tuple[Array, Seam]:
        """The outputs, and the carries that leave each block of positions."""
        values = dense(inputs).astype(self.bias[...].dtype)
        taps = [values]
        forward: tuple[Array, ...] = ()
        backward: tuple[Array, ...] = ()
        if seam.forward:
            earlier = _shifts(values, seam.forward[0], flags[FORWARD])
            taps = earlier[::-1]
            forward = (_carries(earlier, block),)
        if seam.backward:
            later = _shifts(values[::-1], seam.backward[0], flags[BACKWARD][::-1])
            taps += [tap[::-1] for tap in later[1:]]
            backward = (_carries(later, block)[::-1],)
        outputs = jnp.concatenate(taps, axis=-1) @ self.kernel[...].reshape(-1, self.out_features)
        return outputs + self.bias[...], Seam(forward, backward)


def _shifts(
    values: Float[Array, "position lane feature"],
    carry: Float[Array, "lane distance feature"],
    resets: Bool[Array, "position lane"],
) -> list[Array]:
    """The values, and then the same from 1, 2 and more positions back, with zeros from before a reset."""
    shifts = [values]
    for entering in jnp.unstack(carry, axis=1):
        shifts.append(jnp.where(resets[..., None], 0, jnp.concatenate([entering[None], shifts[-1][:-1]])))
    return shifts


def _carries(shifts: list[Array], block: int) -> Float[Array, "block lane distance feature"]:
    """What the next position needs of the last one in each block."""
    return jnp.stack([shifted[block - 1 :: block] for shifted in shifts[:-1]], axis=2)
