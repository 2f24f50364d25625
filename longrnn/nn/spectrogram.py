"""Log spectra of a signal, as a layer."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from longrnn.errors import LongRNNError
from longrnn.nn.layer import Layer, require_sizes
from longrnn.nn.linear import Features, Resets, require_width

_FLOOR = 1e-5
"""The power below which all is silence. Standardised white noise has the power 1."""
_NATS_IN_A_UNIT = 8
_KNEE = 17.5
"""The bin below which bands are about equally wide. For frames of 25 ms that is 700 Hz, as on the mel scale."""

_Carry = tuple[Array, Array, Array]
"""The last samples, the positions since the last frame ended, and that frame's spectrum."""


class Spectrogram(Layer):
    """Every `hop` positions of a document, it takes the spectrum of the last `size`, under a Hann window.

    Each position gets the latest one: `size // 2 + 1` bins for each of the `channels` or, with `bands`, so many
    averages of them on a mel scale. They are logarithms of power, with 0 for silence and about 1.4 for standardised
    noise. It has no weights.
    """

    def __init__(self, size: int, hop: int, *, channels: int = 1, bands: int | None = None) -> None:
        bins = size // 2 + 1 if isinstance(size, int) else 1
        require_sizes(size=size, hop=hop, channels=channels, bands=bins if bands is None else bands)
        if bands and bands > bins:
            raise LongRNNError(f"bands is {bands}, and a spectrum of {size} positions has {bins} bins. Ask for fewer.")
        self.size = size
        self.hop = hop
        self.channels = channels
        self.bands = bands
        self.out_features = channels * (bands or bins)

    def initial_carry(self, lanes: int) -> _Carry:
        samples = jnp.zeros((lanes, self.size, self.channels))
        return samples, jnp.zeros(lanes, np.int32), jnp.zeros((lanes, self.out_features))

    def __call__(
        self, inputs: Features, carry: _Carry, resets: Resets
    ) -> tuple[Float[Array, "position lane unit"], _Carry]:
        require_width(inputs, self.channels)
        spectra, carry = jax.vmap(self._of_lane, (1, 0, 1), (1, 0))(inputs, carry, resets)
        return spectra.astype(inputs.dtype), carry

    def of_frames(self, frames: Float[Array, "*frame size channel"]) -> Float[Array, "*frame unit"]:
        """Give the spectrum of each frame."""
        window = np.hanning(self.size + 2)[1:-1]
        waves = jnp.fft.rfft(frames.swapaxes(-1, -2) * (window / np.linalg.norm(window)).astype(frames.dtype))
        power = jnp.square(waves.real) + jnp.square(waves.imag)
        if self.bands:
            power = power @ _mel_filters(power.shape[-1], self.bands).astype(power.dtype)
        return jax.lax.collapse(jnp.log1p(power * (1 / _FLOOR)) * (1 / _NATS_IN_A_UNIT), -2)

    def _of_lane(self, inputs: Array, carry: _Carry, resets: Array) -> tuple[Array, _Carry]:
        past, phase, latest = carry
        positions = jnp.arange(len(inputs))
        begun = jax.lax.cummax(jnp.where(resets, positions, -self.size))  # the start of each one's document
        counts = positions + 1 + jnp.where(begun < 0, phase, -begun)
        ends_frame = counts % self.hop == 0
        samples = jnp.concatenate([past, inputs])

        def frame_at(end: Array) -> Array:
            is_own = end - jnp.arange(self.size)[::-1] >= begun[end]
            return jnp.where(is_own[:, None], jax.lax.dynamic_slice_in_dim(samples, end + 1, self.size), 0)

        (ends,) = jnp.nonzero(ends_frame, size=-(-len(inputs) // self.hop))
        spectra = jnp.concatenate([latest[None], self.of_frames(jax.vmap(frame_at)(ends))])
        has_one = (begun < 0) | (counts >= self.hop)
        outputs = jnp.where(has_one[:, None], spectra[ends_frame.cumsum()], 0)
        return outputs, (frame_at(positions[-1]), (counts[-1] % self.hop).astype(phase.dtype), outputs[-1])


def _mel_filters(bins: int, bands: int) -> np.ndarray:
    """Give `[bin, band]`: triangles that each reach at least a bin to either side, and add up to 1."""
    edges = _KNEE * np.expm1(np.linspace(0, np.log1p((bins - 1) / _KNEE), bands + 2))
    reaches = np.maximum(1, (edges[2:] - edges[:-2]) / 2)
    triangles = (1 - np.abs(np.arange(bins)[:, None] - edges[1:-1]) / reaches).clip(0)
    return triangles / triangles.sum(0)
