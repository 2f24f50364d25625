"""Sound is read as spectra by default, to classify and to tag."""

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError

RATE = 4000
PITCHES = {"low": 0.5, "high": 0.7}
QUICK = {"sample_rate": RATE, "hidden_size": 8, "steps": 40, "quiet": True}


def tone(name, length, rng):
    return np.sin(PITCHES[name] * np.arange(length) + 9 * rng.random()) + rng.normal(size=length)


def test_tones_in_noise_are_classified_in_any_window(tmp_path):
    rng = np.random.default_rng(0)
    data = [Document(tone(name, rng.integers(300, 500), rng), label=name) for name in [*PITCHES] * 30]
    model = longrnn.train(data[:40], tmp_path, **QUICK)
    assert "spectrum = 100" in (tmp_path / "config.toml").read_text()
    assert model.evaluate(data[40:])["accuracy"] == 1
    np.testing.assert_allclose(model.probabilities(data[0], window=120), model.probabilities(data[0]), atol=1e-5)


@pytest.mark.slow
def test_tones_in_noise_are_tagged_and_the_model_is_not_exported(tmp_path):
    rng = np.random.default_rng(0)
    names = [*PITCHES] * 20
    data = Document(np.concatenate([tone(name, 1000, rng) for name in names]), target=np.repeat(names, 1000))
    model = longrnn.train(data, tmp_path, **QUICK | {"steps": 150})
    assert model.scores["accuracy"] > 0.95 and model.probabilities(np.zeros(1234)).shape == (1234, 2)
    with pytest.raises(LongRNNError, match="it reads spectra"):
        model.export(tmp_path / "a.onnx")


def test_a_spectrum_needs_numbers_and_a_stride(tmp_path):
    with pytest.raises(LongRNNError, match="the data is text"):
        longrnn.plan([Document("ab", label="x"), Document("ba", label="y")], spectrum=8, stride=4)
    with pytest.raises(LongRNNError, match="A spectrum is taken once for each step"):
        longrnn.plan([Document([0, 1], label="x"), Document([1, 0], label="y")], spectrum=8, stride=1)
