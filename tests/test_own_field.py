"""A field is added from outside, with no change to the package."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import longrnn
from longrnn import registry
from longrnn.wing import FileFormat, Wing
from tests.support import TINY, flags

EXAMPLE = Path(__file__).parents[1] / "examples" / "own_field.py"


@pytest.fixture
def melodies(monkeypatch):
    """The example's wing, for one test."""
    monkeypatch.setattr(registry, "_registered", [])
    runpy.run_path(str(EXAMPLE))


def write_tunes(path, count, key):
    """Phrases that climb by steps, and begin after a leap down."""
    rng = np.random.default_rng(key)
    phrases = (" ".join(map(str, key + np.cumsum(rng.integers(1, 3, rng.integers(5, 9))))) for _ in range(4 * count))
    path.write_text("".join(" | ".join(tune) + "\n" for tune in zip(*[phrases] * 4, strict=True)))
    return path


def test_the_examples_format_encoder_and_scheme_train_and_tag(melodies, tmp_path, cli):
    train = write_tunes(tmp_path / "train.melody", 60, key=40)
    test = write_tunes(tmp_path / "test.melody", 10, key=80)
    settings = TINY | {"steps": 60, "lr": 0.03}
    assert cli("train", train, "--format", "melody", "--out", tmp_path / "run", *flags(settings)).status == 0
    model = longrnn.load(tmp_path / "run")
    assert model.classes == ["begins", "goes on"]
    assert model.evaluate(test)["f1"] == 1  # in a key that training never saw
    assert [len(json.loads(line)["spans"]) for line in cli("tag", model.path, test).out.splitlines()] == [4] * 10

    registry._registered.clear()
    with pytest.raises(longrnn.LongRNNError, match=r"encoder Intervals.*longrnn\.register"):
        longrnn.load(tmp_path / "run")


def test_an_encoder_without_ngrams_trains_with_the_defaults(melodies, tmp_path):
    train = write_tunes(tmp_path / "train.melody", 20, key=40)
    for steps in (1, 2):
        model = longrnn.train(train, tmp_path / "run", steps=steps, hidden_size=8, quiet=True)
    assert model.history[-1]["step"] == 2 and model.evaluate(train)["documents"] == 20
    with pytest.raises(longrnn.LongRNNError, match="ngrams is 2, but the encoder"):
        longrnn.plan(train, ngrams=2)


def test_a_name_that_is_taken_is_refused():
    with pytest.raises(longrnn.LongRNNError, match="already a format, a scheme or a task named 'jsonl'"):
        longrnn.register(Wing(formats=(FileFormat("jsonl"),)))
