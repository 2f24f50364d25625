"""Run and model folders of each kind and stored format, as that release wrote them. Never remake one: add new ones."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import longrnn
from longrnn import registry
from longrnn.data.labels import SCHEMES
from longrnn.storage import checkpoint_folder, model_folder, run_folder
from tests.networks import Small
from tests.support import metrics

FIXTURES = Path(__file__).parent / "fixtures"
KINDS = {
    1: ("tag", "lm", "seq2seq", "genes", "tokens", "rows", "imported", "ngrams", "gru", "layernorm", "words"),
    2: ("checkpoint", "stride-crf", "tracks", "runs", "columns", "spliced-genes", "unspliced-genes", "word-tags"),
}
"""A model is stored in the oldest format that can hold it. The run `v2-checkpoint` has that format of checkpoint."""
WITH_CORPUS = sorted((FIXTURES / "with-corpus").iterdir())
"""Runs that also have their stored corpus. They stop between two validations, and in the middle of a look-ahead."""


def outputs(model, text):
    if model.task == "seq2seq":
        return model.translate(text)
    return (
        model.generate(text, length=9, temperature=0)
        if model.task == "lm"
        else [[s.start, s.end, s.label] for s in model.tag(np.array(text) if model.features else text)]
    )


def test_every_format_has_fixtures():
    latest = max(module.FORMAT_VERSION for module in (model_folder, checkpoint_folder, run_folder))
    expected = {f"v{version}-{kind}" for version in range(1, latest + 1) for kind in KINDS[version]}
    assert {path.name for path in FIXTURES.glob("v*")} == expected


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.glob("v*")))
def test_a_stored_model_gives_its_outputs_and_its_checkpoint_resumes(name, tmp_path):
    folder = shutil.copytree(FIXTURES / name, tmp_path / name)
    expected, data, run = (
        json.loads((folder / "expected.json").read_text()),
        sorted(folder.glob("data.*")),
        folder / "run",
    )
    model = longrnn.load(run)
    assert outputs(model, expected["text"]) == expected["outputs"]
    assert model.evaluate(data)["loss"] == pytest.approx(expected["loss"], rel=1e-4)
    if name.endswith("imported"):  # it was never trained here, so it has no checkpoint
        return
    longrnn.train(data, run, config=run / "config.toml", steps=expected["next"]["step"], quiet=True)
    np.testing.assert_allclose(metrics(run)[-1]["loss"], expected["next"]["loss"], rtol=1e-3)
    assert not list(run.glob("checkpoints/*damaged*"))


def test_every_task_and_scheme_has_a_run_with_its_corpus():
    models = [json.loads((path / "run" / "model" / "model.json").read_text()) for path in WITH_CORPUS]
    assert {model["task"] for model in models} == set(registry.TASKS)
    assert {model.get("scheme") for model in models} >= set(SCHEMES) - {"tags"}  # which only an imported model has


@pytest.mark.parametrize("fixture", WITH_CORPUS, ids=lambda path: path.name)
def test_a_run_with_its_corpus_gives_its_numbers_and_trains_on_as_it_would_have(fixture, tmp_path):
    folder = shutil.copytree(fixture, tmp_path / fixture.name)
    expected = json.loads((folder / "expected.json").read_text())
    data = sorted(folder.glob("data.*"))
    run = folder / "run"
    own = {"network": Small} if fixture.name == "own" else {}

    model = longrnn.load(run, **own)
    if "outputs" in expected:
        assert outputs(model, expected["text"]) == expected["outputs"]
    if (folder / "numbers.npy").exists():
        content = np.array(expected["text"]) if model.features else expected["text"]
        numbers = model.predict(content) if model.task == "regress" else model.probabilities(content)
        np.testing.assert_allclose(numbers, np.load(folder / "numbers.npy"), atol=1e-4)

    longrnn.train(data, run, config=run / "config.toml", steps=expected["next"]["step"], quiet=True, **own)
    last = {name: metrics(run)[-1][name] for name in expected["next"]}
    assert last == pytest.approx(expected["next"], rel=2e-2 if fixture.name == "bfloat16" else 1e-3)
    assert not list(run.glob("checkpoints/*damaged*"))
