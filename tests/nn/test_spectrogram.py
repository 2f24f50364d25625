"""The spectrogram against a plain loop."""

import jax.numpy as jnp
import numpy as np
import pytest

from longrnn import nn


def plain(document, size, hop):
    padded = np.pad(document, [(size, 0), (0, 0)])
    window = np.hanning(size + 2)[1:-1, None]
    latest = np.zeros(2 * (size // 2 + 1))
    for count in range(1, len(document) + 1):
        if count % hop == 0:
            power = np.abs(np.fft.rfft(padded[count : count + size] * window, axis=0)) ** 2 / np.square(window).sum()
            latest = np.log1p(1e5 * power.T.ravel()) / 8
        yield latest


@pytest.mark.parametrize(("size", "hop", "window"), [(8, 3, 5), (4, 7, 60)])
def test_it_gives_each_positions_latest_spectrum_in_any_window(size, hop, window):
    values = np.random.default_rng(0).normal(size=(60, 1, 2)).astype(np.float32)
    starts = [0, 20, 21, 23, 47]
    resets = np.isin(np.arange(60), starts)[:, None]
    layer = nn.Spectrogram(size, hop, channels=2)
    carry = layer.initial_carry(1)
    found = []
    for at in range(0, 60, window):
        outputs, carry = layer(jnp.array(values[at : at + window]), carry, jnp.array(resets[at : at + window]))
        found.append(outputs[:, 0])
    expected = [row for document in np.split(values[:, 0], starts[1:]) for row in plain(document, size, hop)]
    np.testing.assert_allclose(np.concatenate(found), expected, atol=1e-4)


def test_it_keeps_the_rules_and_its_bands_rise_with_the_pitch():
    nn.check(nn.Spectrogram(6, 2, bands=3), features=1)
    tones = np.sin(np.arange(200)[:, None] * np.array([0.1, 0.5, 2])[:, None, None], dtype=np.float32)
    peaks = nn.Spectrogram(200, 80, bands=40).of_frames(jnp.array(tones)).argmax(1)
    assert 0 < peaks[0] < peaks[1] < peaks[2] < 39
