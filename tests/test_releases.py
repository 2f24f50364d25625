"""Run and model folders of each kind and stored format, as that release wrote them. Never remake one: add new ones."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import longrnn
from longrnn.storage import checkpoints, model_folder, run_folder
from tests.support import metrics

FIXTURES = Path(__file__).parent / "fixtures"
KINDS = {
    1: ("tag", "lm", "seq2seq", "genes", "tokens", "rows", "imported", "ngrams", "gru", "layernorm", "words"),
    2: ("stride-crf", "tracks", "runs", "columns", "spliced-genes", "unspliced-genes", "word-tags"),
}
"""A model is stored in the oldest format that can hold it."""


def outputs(model, text):
    if model.task == "seq2seq":
        return model.translate(text)
    return (
        model.generate(text, length=9, temperature=0)
        if model.task == "lm"
        else [[s.start, s.end, s.label] for s in model.tag(np.array(text) if model.features else text)]
    )


def test_every_format_has_fixtures():
    latest = max(module.FORMAT_VERSION for module in (model_folder, checkpoints, run_folder))
    expected = {f"v{version}-{kind}" for version in range(1, latest + 1) for kind in KINDS[version]}
    assert {path.name for path in FIXTURES.iterdir()} == expected


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.iterdir()))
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
