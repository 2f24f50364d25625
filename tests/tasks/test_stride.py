"""A stride and a CRF as general parts: for text, for numbers, and for a user's own network."""

import json

import jax
import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError
from longrnn.data.packing import Shape
from longrnn.data.stride import Stride
from longrnn.nn.strided import filtered
from longrnn.runtime import schedule
from longrnn.training.updates import UpdateShape
from tests.networks import Small
from tests.stacks import relative_error
from tests.support import TINY, toy_documents, toy_text, write_jsonl
from tests.training.tasks import gradients, in_steps, make_task


def test_a_step_holds_its_own_documents_positions_and_zeros():
    corpus, stride = make_task([*toy_documents(5), Document("", [])]).data.train, Stride(4, 2)
    view = stride.view(corpus, stride.step_offsets(corpus.offsets))
    expected = in_steps(corpus, stride, view.offsets, 0).inputs.read()
    np.testing.assert_array_equal(np.concatenate(list(view.inputs.chunks(size=3))), expected)


@pytest.mark.parametrize("positions", [6, 14, 20, 77])
def test_both_forms_of_the_filter_are_a_convolution(positions):
    rng = np.random.default_rng(0)
    rows, kernel = np.float32(rng.normal(size=(2, 3, positions, 4))), np.float32(rng.normal(size=(5, 4, 7)))
    expected = [np.einsum("slpc,pcf->slf", rows[:, :, at : at + 5], kernel) for at in range(positions - 4)]
    np.testing.assert_allclose(
        filtered(jax.numpy.asarray(rows), jax.numpy.asarray(kernel), jax.numpy.ones(7)),
        np.stack(expected, 2) + 1,
        atol=1e-5,
    )


@pytest.mark.slow
def test_windows_lane_groups_and_remat_give_the_same_truncated_update():
    task = make_task(dropout=0.3, stride=2, crf=True, layers=2, bptt=24)
    whole = gradients(task, UpdateShape([Shape(4, 12)], False), 3)
    assert relative_error(gradients(task, UpdateShape([Shape(2, 6)], True), 3), whole) < 1e-4


@pytest.mark.slow
def test_any_packing_gives_the_same_gradient_of_whole_documents():
    task = make_task(dropout=0.3, stride=3, crf=True, bptt="full", batch_tokens=700)
    one, other = (gradients(task, UpdateShape([shape], False), 1) for shape in (Shape(1, 512), Shape(3, 8)))
    assert relative_error(other, one) < 1e-4 and one[0][1] > 300


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stride")
    longrnn.train(toy_documents(300), folder, stride=3, crf=True, lr=0.03, steps=200, quiet=True, **TINY | {"bptt": 48})
    return folder


def test_it_learns_and_tags_alike_in_any_window_alone_or_among_others(run, tmp_path, monkeypatch, caplog):
    model, documents = longrnn.load(run), [*toy_documents(30, 1), Document("", [], id="e"), Document("1", [], id="f")]
    assert model.evaluate(documents[:30])["f1"] > 0.9
    assert json.loads((run / "plan.json").read_text())["window"] == 48
    model.tag_files(write_jsonl(tmp_path / "a.jsonl", documents), tmp_path / "b.jsonl")
    for line, document in zip((tmp_path / "b.jsonl").read_text().splitlines()[::4], documents[::4], strict=True):
        assert [(s["start"], s["end"]) for s in json.loads(line)["spans"]] == [
            (s.start, s.end) for s in model.tag(document)
        ]
    monkeypatch.setattr(schedule, "BLOCK", 32)
    text = toy_text(60_001)
    whole = model.probabilities(text, sequential=True)
    with caplog.at_level("INFO"):
        np.testing.assert_allclose(model.probabilities(text), whole, atol=1e-4)
    assert "Seams repaired" in caplog.text
    np.testing.assert_allclose(model.probabilities(text, window=100, sequential=True), whole, atol=1e-5)
    np.testing.assert_allclose(whole.sum(1), 1, atol=1e-5)
    assert model.hidden_states("abcd").shape == (4, 24)


def test_a_crf_keeps_runs_of_rows_whole(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(60) % 2, rng.integers(80, 160, 60))
    rows = labels[:, None] + 1.5 * rng.normal(size=(len(labels), 2))
    document = Document(rows, target=[None if at % 500 == 7 else "ab"[label] for at, label in enumerate(labels)])
    settings = {"hidden_size": 8, "batch_size": 4, "bptt": 240, "jitter": 0, "valid_fraction": 0}
    model = longrnn.train(document, tmp_path, stride=12, crf=True, steps=250, lr=0.03, quiet=True, **settings)
    spans = model.tag(rows)
    assert model.evaluate(document)["accuracy"] > 0.9 and 50 <= len(spans) <= 75
    assert sum(span.end - span.start for span in spans) == len(rows)


@pytest.mark.slow
def test_a_regression_and_an_own_network_take_a_stride(tmp_path):
    signal = np.random.default_rng(0).normal(size=(3001, 1))
    document = Document(signal, target=np.convolve(signal[:, 0], [1, 2, 1], "same"))
    model = longrnn.train(document, tmp_path / "a", stride=4, hidden_size=8, batch_size=4, steps=150, quiet=True)
    assert model.scores["r2"] > 0.9 and model.predict(signal).shape == (3001,)
    settings = {"network": Small, "stride": 2, "crf": True, "batch_size": 4, "bptt": 32, "lr": 0.03, "quiet": True}
    model = longrnn.train(toy_documents(300), tmp_path / "b", steps=200, **settings)
    assert model.scores["f1"] > 0.8 and model.hidden_states("abc").shape == (3, 12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"crf": True, "class_weights": "balanced"}, "scores whole paths"),
        ({"crf": True, "loss": print}, "a loss of your own works on single positions"),
        ({"stride": 2, "task": "lm"}, "has no use for it"),
        ({"stride": 0}, "at least 1"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(LongRNNError, match=message):
        longrnn.plan(toy_documents(3), **settings)
