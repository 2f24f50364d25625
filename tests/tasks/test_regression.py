"""Numbers as targets, through `train`."""

import csv

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError
from longrnn.config import Reading
from longrnn.data import regression
from longrnn.tasks.choice import Clues, sampled, with_task
from tests.support import weights

SETTINGS = {"hidden_size": 8, "batch_size": 8, "bptt": 16, "lr": 0.03, "eval_every": 40, "quiet": True}


def recordings(count, seed):
    """The target is far from 0, and needs the next row as well as this one."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        features = rng.normal([0, 50], [1, 10], (40, 2))
        target = 1e6 + 30 * features[:, 0] + np.r_[features[1:, 1], np.nan]
        yield Document(features, target=target)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regression") / "run"
    longrnn.train(recordings(60, 0), folder, steps=200, **SETTINGS)
    return folder


def test_float_targets_are_learned_in_their_own_units_and_a_run_resumes(run, tmp_path):
    model, documents = longrnn.load(run), list(recordings(5, 1))
    predicted = np.concatenate([model.predict(document.content) for document in documents])
    gold = np.concatenate([document.target for document in documents])
    errors = (predicted - gold)[np.isfinite(gold)]
    scores = model.evaluate(documents)
    assert (model.task, predicted.shape, scores["positions"]) == ("regress", (200,), 195)
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    assert scores["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-3)
    assert scores["r2"] == pytest.approx(1 - np.mean(errors**2) / np.nanvar(gold), abs=1e-4)
    assert scores["rmse"] < 5, "without the next row it would be 10"
    for steps in (33, 200):
        longrnn.train(recordings(60, 0), tmp_path, steps=steps, **SETTINGS)
    np.testing.assert_equal(weights(tmp_path), weights(run))
    with pytest.raises(LongRNNError, match="cannot give probabilities"):
        model.probabilities(documents[0].content)


def test_changed_targets_are_other_data(run):
    changed = (Document(document.content, target=document.target + 1) for document in recordings(60, 0))
    with pytest.raises(LongRNNError, match="training data has changed"):
        longrnn.train(changed, run, steps=200, **SETTINGS)


def test_files_get_a_column_for_each_target(run, tmp_path):
    model, features = longrnn.load(run), next(recordings(1, 2)).content
    rows = [f"{'=a' if number < 25 else 'b'},{x},{y}" for number, (x, y) in enumerate(features.tolist())]
    (tmp_path / "in.csv").write_text("\n".join(["document,0,1", *rows]))
    for name in ("out.csv", "out.npy"):
        model.tag_files(tmp_path / "in.csv", tmp_path / name)
    expected = np.r_[model.predict(features[:25]), model.predict(features[25:])]
    header, *written = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert (header, written[0][0], written[-1][0]) == (["document", "0", "1", "predicted_target"], "'=a", "b")
    np.testing.assert_allclose([float(row[3]) for row in written], expected, atol=0.01, rtol=0)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected[:, None], atol=0.01, rtol=0)
    with pytest.raises(LongRNNError, match="Use csv or tsv or npy"):
        model.tag_files(tmp_path / "in.csv", to="jsonl")


@pytest.mark.slow
def test_an_own_loss_gets_the_targets_as_they_are_and_is_the_validation_loss(tmp_path):
    def pinball(scores, targets):
        errors = targets - scores
        return (errors * (0.9 - (errors < 0))).sum(-1)

    rng = np.random.default_rng(0)
    documents = [Document("ab" * 20, target=rng.uniform([0, 2], [1, 4], (40, 2))) for _ in range(40)]
    model = longrnn.train(documents[5:], tmp_path, valid=documents[:5], loss=pinball, steps=160, **SETTINGS)
    predicted = model.predict("ab" * 20)
    np.testing.assert_allclose(predicted.mean(0), [0.9, 3.8], atol=0.1)
    loss = np.mean([pinball(predicted, document.target) for document in documents[:5]])
    assert model.scores["loss"] == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "x,Flow Rate,z\n1,1.5,7\n2,,8\n3,1000,9\n",
        "Readings\n\nx;flow_rate;z\n1;1,5;7\n2;NA;8\n;;\n3;1.000;9\n",
        "x\tFLOW RATE\tz\r\n1\t1.5\t7\r\n2\tnan\t8\r\n3\t1e3\t9\r\n",
    ],
)
def test_a_tables_target_is_read_as_people_save_it_and_is_no_feature(text, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    measured = regression.read(tmp_path / "a.csv", Reading.of(target_columns=("flow rate",)))
    assert measured.inputs.features == ["x", "z"]
    np.testing.assert_equal(measured.targets.content.read(), [[1.5], [np.nan], [1000]])


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("x,y\n1,2\n2,high\n", {"target_columns": ["y"]}, "line 3: the column 'y' has 'high'.*leave the cell empty"),
        ("x,y\n1,2\n", {"target_columns": ["w"]}, "has no column 'w'"),
        ("x,y\n1,2\n", {"target_columns": ["y"], "feature_columns": ["y"]}, "both a target and a feature"),
        ("x,y\n1,\n2,\n", {"target_columns": ["y"]}, "no position has a finite number"),
        ("x,y\n1,2\n", {"task": "regress"}, "For numbers at each row, pass target_columns"),
        ("x,y\n1,2\n", {"task": "tag", "target_columns": ["y"]}, "no use for it"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(text, settings, message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(LongRNNError, match=message):
        longrnn.plan(tmp_path / "a.csv", **settings)


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (np.linspace(0, 1, 99), "regress"),
        ([None, *np.linspace(0, 1, 98)], "regress"),
        (np.zeros((99, 2)), "regress"),
        (np.arange(99.0), None),
        (np.arange(99) % 5 / 2, None),
        (["a"] * 99, None),
        ("a translation", None),
    ],
)
def test_only_targets_that_cannot_be_labels_choose_regression(target, task):
    def refilled(buffer):
        for value in range(3):
            buffer[:] = value
            yield Document(buffer, target=target)

    data, sample = sampled(refilled(np.zeros(99)))
    given = with_task(Clues({}, sample))
    assert (given.get("task"), [document.content[0] for document in data]) == (task, [0, 1, 2])
