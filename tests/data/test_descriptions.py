"""Every registered scheme and encoder, stored and restored."""

import json
from pathlib import Path

import numpy as np
import pytest

from longrnn import Document, Span, registry
from longrnn.config import Config, Reading
from longrnn.data.encoders import encoder_kinds, fit_encoder
from longrnn.data.encoders.base import keys_of
from longrnn.data.labels import scheme_named
from longrnn.data.labels.tracks import Tracks
from longrnn.data.read import read_labelled
from longrnn.genomes.features import Genes
from longrnn.storage import migrate, model_folder
from longrnn.storage.description import describe, restore

MODELS = sorted((Path(__file__).parents[1] / "fixtures").glob("*/run"))


def stored_about(run):
    return migrate.description(json.loads((model_folder.find(run) / model_folder.DESCRIPTION).read_text()))


def test_each_scheme_is_registered_under_its_name_and_every_encoder_has_a_stored_model():
    assert [scheme_named(name).name for name in registry.schemes()] == list(registry.schemes())
    models = [model_folder.load(model_folder.find(run)) for run in MODELS]
    assert {type(model.encoder) for model in models} == set(encoder_kinds())


@pytest.mark.parametrize("run", MODELS, ids=lambda run: run.parent.name)
def test_a_stored_model_is_described_as_it_was_stored_and_has_a_key_for_each_row(run):
    model = model_folder.load(model_folder.find(run))
    about, _ = describe(model.encoder, model.scheme)
    stored = stored_about(run)
    assert json.loads(json.dumps(about)) == {key: stored[key] for key in about}
    assert len(set(model.encoder.spec.keys)) == model.encoder.spec.id_count
    if model.task != "genes":  # whose network has no embedding
        assert model.encoder.spec.id_count == len(model.tensors.get("embedding.weight", ()))
    assert len(set(keys_of(model.scheme.classes))) == len(stored["classes"])


def test_a_stored_scheme_gets_the_default_of_a_field_that_it_lacks():
    about = stored_about(next(run for run in MODELS if run.parent.name == "v1-genes")) | {"evidence": 0.25}
    _, scheme = restore(about, {})
    assert scheme == Tracks.of(Genes(tuple(about["labels"]), 0.25))
    del about["evidence"]
    assert restore(about, {})[1] == Tracks.of(Genes(tuple(about["labels"])))
    with pytest.raises(ValueError, match="its classes do not follow"):
        restore(about | {"labels": ["other"]}, {})
    del about["labels"]
    with pytest.raises(KeyError, match="labels"):
        restore(about, {})


@pytest.mark.parametrize(
    ("content", "expected"), [("abca", (4, 0, None)), (np.eye(4, 2), (0, 2, ["0", "1"]))], ids=["text", "numbers"]
)
def test_an_encoder_has_ids_or_features(content, expected):
    raw = read_labelled(Document(content, [Span(0, 1, "A")]), Reading())
    encoder, _ = fit_encoder(raw, Config(), None)
    assert (encoder.spec.id_count, encoder.spec.feature_count, encoder.spec.feature_names) == expected
