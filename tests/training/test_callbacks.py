"""Callbacks, metric functions, and the history and scores of a model."""

import errno
import math
import shutil

import pytest

import longrnn
from longrnn import LongRNNError, StopTraining
from tests.support import metrics
from tests.training.runs import DOCUMENTS, SETTINGS, final_state, losses, train


def raising(error, step):
    def callback(row):
        if row["step"] == step:
            raise error

    return callback


def test_every_callback_gets_every_row_and_may_end_the_run_with_a_model(tmp_path, capsys):
    rows = []
    callbacks = [dict.clear, raising(StopTraining("enough"), 50), rows.append]
    model = longrnn.train(DOCUMENTS, tmp_path, callbacks=callbacks, **SETTINGS | {"steps": 99, "eval_every": 20})
    assert rows == metrics(tmp_path) == model.history
    assert [(row["step"], "valid_loss" in row) for row in rows] == [(20, True), (40, True), (50, False)]
    assert model.scores["step"] == 50
    assert "Finished after a callback's request (enough)" in capsys.readouterr().err


def test_a_run_that_callbacks_ended_or_broke_goes_on_to_the_same_bits(unbroken, tmp_path):
    train(tmp_path, callbacks=[raising(StopTraining, 10)], save_every=1000)
    assert metrics(tmp_path)[-1]["step"] == 10
    for step, error in ((20, OSError(errno.ENOSPC, "the script's own disk")), (30, KeyboardInterrupt())):
        with pytest.raises(type(error)) as raised:
            train(tmp_path, callbacks=[raising(error, step)], save_every=1000)
        assert raised.value is error
        assert (tmp_path / "checkpoints" / str(step)).exists()
        assert longrnn.load(tmp_path).history[-1]["step"] == step
    assert final_state(train(tmp_path)) == final_state(unbroken)
    assert losses(tmp_path) == losses(unbroken)


def test_a_metric_function_chooses_the_model_and_uses_up_the_patience(tmp_path):
    given = []

    def metric(scores):
        given.append(scores)
        return {10: math.nan, 20: 3, 30: 1, 40: 2}[scores["step"]]

    model = longrnn.train(DOCUMENTS, tmp_path, metric=metric, patience=2, steps=99, **SETTINGS)
    assert [row["valid_metric"] for row in model.history] == [None, 3, 1, 2]
    assert model.scores == given[1] | {"metric": 3}
    assert "NUM" in given[1]["labels"]
    assert "Own metric" in (tmp_path / "report.html").read_text()


def test_a_resumed_run_scores_its_best_model_by_the_metric_that_it_has_now(unbroken, tmp_path):
    run = train(shutil.copytree(unbroken, tmp_path / "run"), steps=50, metric=lambda scores: -scores["step"])
    best = longrnn.load(unbroken).scores["step"]
    scores = longrnn.load(run).scores
    assert (scores["step"], scores["metric"]) == (best, -best)


def test_mistakes_in_a_metric_or_the_callbacks_are_explained(tmp_path):
    with pytest.raises(LongRNNError, match=r"callbacks is .* list of functions"):
        train(tmp_path, callbacks=print)
    with pytest.raises(LongRNNError, match=r"gives None at step 1\. It must give one number"):
        train(tmp_path, steps=1, metric=lambda scores: None)
    with pytest.raises(KeyError, match=r"given here are .*f1"):
        train(tmp_path, steps=1, metric=lambda scores: scores["F1"])
    plan = longrnn.plan(DOCUMENTS, metric=len, valid_fraction=0, memory="1MiB", **SETTINGS)
    assert "There is no validation data, so your metric is never called." in plan.warnings


def test_a_loaded_model_has_its_runs_history_and_its_own_scores(unbroken, tmp_path):
    model = longrnn.load(unbroken / "model")
    assert model.history == metrics(unbroken)
    (row,) = (row for row in model.history if row["step"] == model.scores["step"])
    assert (model.scores["f1"], model.scores["loss"]) == (row["valid_f1"], row["valid_loss"])
    alone = longrnn.load(shutil.copytree(unbroken / "model", tmp_path / "model"))
    assert alone.history == []
    assert alone.scores["f1"] == model.scores["f1"]
    assert "labels" in model.scores.keys() - alone.scores.keys()
