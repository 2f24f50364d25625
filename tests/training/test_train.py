import json

import numpy as np
import pytest

import longrnn
from longrnn import Document, Span
from longrnn.config import Optimiser
from longrnn.training.optimiser import learning_rate
from tests.support import TINY, flags, metrics, toy_documents, write_jsonl
from tests.training.runs import DOCUMENTS, SETTINGS


def test_a_run_folder_has_its_record_and_a_model_that_learned(trained, model):
    assert {"config.toml", "metrics.jsonl", "checkpoints", "corpus", "model"} <= {p.name for p in trained.iterdir()}
    rows = metrics(trained)
    assert [row["step"] for row in rows] == list(range(50, 301, 50))
    assert all(row["positions_per_second"] > 0 for row in rows)
    assert rows[-1]["loss"] < rows[0]["loss"] / 4
    assert model.evaluate(toy_documents(50, 9))["f1"] > 0.97


@pytest.mark.slow
def test_touching_spans_stay_distinct_and_another_cell_and_ngrams_learn(tmp_path):
    rng, documents = np.random.default_rng(0), []
    for _ in range(60):
        lengths = rng.integers(1, 5, size=6)
        spans = [Span(end - n, end, "W") for end, n in zip(np.cumsum(lengths), lengths, strict=True)]
        documents.append(Document("".join("A" + "b" * (n - 1) for n in lengths), spans))
    model = longrnn.train(
        documents, tmp_path, **TINY | {"ngrams": 2, "cell": "layernorm-lstm"}, steps=120, lr=0.03, quiet=True
    )
    assert model.tag("AbAAbbbAbb") == [Span(0, 2, "W"), Span(2, 3, "W"), Span(3, 7, "W"), Span(7, 10, "W")]


def test_one_labelled_position_trains_without_validation(tmp_path, caplog):
    data = [Document("unlabelled"), Document("", []), Document("x", [Span(0, 1, "X")])]
    assert longrnn.train(data, tmp_path, **TINY | {"bptt": "full"}, epochs=40, quiet=True).tag("x") == [Span(0, 1, "X")]
    assert metrics(tmp_path)[-1]["step"] == 40
    assert "the last model is kept" in caplog.text


def test_training_stops_early_and_keeps_the_best_model(tmp_path, caplog):
    documents = DOCUMENTS
    swapped = [Document(d.content, [Span(s.start, s.end, "NUM") for s in d.spans]) for d in documents]
    settings = SETTINGS | {"metric": "loss", "patience": 3, "lr": 0.03}
    model = longrnn.train(documents, tmp_path, valid=swapped, quiet=True, **settings)
    losses = {row["step"]: row["valid_loss"] for row in metrics(tmp_path) if "valid_loss" in row}
    best = min(losses, key=losses.get)
    assert max(losses) == best + 30
    assert json.loads((tmp_path / "model" / "model.json").read_text())["training"]["step"] == best
    assert model.evaluate(swapped)["loss"] == pytest.approx(losses[best], rel=1e-5)
    assert "still improving" not in caplog.text
    longrnn.train(documents, tmp_path / "brief", valid=documents, steps=30, quiet=True, **settings)
    assert "still improving" in caplog.text


def test_a_diverged_run_saves_nothing_and_may_start_again_with_other_settings(tmp_path, cli):
    command = "train", write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), "--out", tmp_path / "run", *flags(SETTINGS)
    result = cli(*command, "--steps", 30, "--lr", 1e9, "--weight-decay", 1e9, "--optimizer", "sgd")
    assert (result.status, "diverged" in result.err, "--lr" in result.err) == (1, True, True)
    assert not (tmp_path / "run" / "model").exists()
    assert cli(*command, "--minutes", 1e-9).status == 0
    assert [row["step"] for row in metrics(tmp_path / "run")] == [1]


def test_the_schedule_warms_up_and_decays():
    slow, cosine = Optimiser(lr=1, warmup_steps=10), Optimiser(lr=1, warmup_steps=10, decay_steps=110)
    assert [learning_rate(slow, step) for step in (0, 3000, 99_000)] == pytest.approx([0.1, 0.5, 0.1])
    assert [learning_rate(cosine, step) for step in (4, 10, 60, 110, 999)] == pytest.approx([0.5, 1, 0.505, 0.01, 0.01])
