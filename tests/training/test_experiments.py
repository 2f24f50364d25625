"""A script's metrics, a network's arguments, and starting from and freezing another model's weights."""

import json
import math

import numpy as np
import pytest
from flax import nnx

import longrnn
from longrnn import Document, LongRNNError, nn
from tests.support import TINY, metrics, toy_documents, weights

DOCUMENTS = toy_documents(40)
QUICK = TINY | {"quiet": True, "eval_every": 2, "crf": False}


def surprise(targets, probabilities):
    return -np.log(probabilities[np.arange(len(targets)), targets]).mean()


def test_a_metric_gets_the_labelled_positions_and_can_choose_the_model(tmp_path):
    own = {"surprise": surprise, "count": lambda targets, _: len(targets)}
    model = longrnn.train(DOCUMENTS, tmp_path, valid=DOCUMENTS[:9], metrics=own, metric="surprise", steps=6, **QUICK)
    for row in model.history:
        assert row["valid_surprise"] == pytest.approx(row["valid_loss"], rel=1e-4)
        assert row["valid_count"] == sum(len(each.content) for each in DOCUMENTS[:9])
    assert model.scores["step"] == max(model.history, key=lambda row: row["valid_surprise"])["step"] < 6
    assert model.evaluate(DOCUMENTS[:9], metrics=own)["surprise"] == pytest.approx(model.scores["surprise"], rel=1e-4)
    assert "surprise" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "metric", "message"),
    [
        ("own", lambda *_: 1 / 0, "The metric 'own' raised ZeroDivisionError"),
        ("own", lambda *_: math.nan, "The metric 'own' gave nan"),
        ("f1", surprise, "'f1', which is the name of a built-in score"),
    ],
)
def test_a_metric_that_fails_is_named_and_the_run_goes_on_to_the_same_bits(name, metric, message, tmp_path):
    with pytest.raises(LongRNNError, match=message):
        longrnn.train(DOCUMENTS, tmp_path / "a", metrics={name: metric}, steps=4, **QUICK)
    assert [path.name for path in (tmp_path / "a" / "checkpoints").iterdir()] == ["2"]
    for run in "ab":
        longrnn.train(DOCUMENTS, tmp_path / run, metrics={"own": surprise}, steps=4, **QUICK)
    np.testing.assert_equal(weights(tmp_path / "a"), weights(tmp_path / "b"))
    assert [row["valid_own"] for row in metrics(tmp_path / "a")] == [
        row["valid_own"] for row in metrics(tmp_path / "b")
    ]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["class", "number", "numbers"])
def test_metrics_of_other_tasks_get_documents_or_numbers_in_their_units(kind, tmp_path):
    rows = np.random.default_rng(0).normal(size=(30, 9, 1))
    labels = {"class": lambda x: {"label": "ab"[int(x[0, 0] > 0)]}, "number": lambda x: {"label": 50 + x.sum()}}
    data = [Document(x, **labels.get(kind, lambda x: {"target": 50 + 9 * x[:, 0]})(x)) for x in rows]
    metric, twin = (surprise, "loss") if kind == "class" else (lambda a, b: np.abs(a - b).mean(), "mae")
    model = longrnn.train(data, tmp_path, metrics={"own": metric}, hidden_size=4, steps=2, quiet=True)
    for scores in (model.scores, model.evaluate(data, metrics={"own": metric})):
        assert scores["own"] == pytest.approx(scores[twin], rel=1e-4)


class Net(nnx.Module):
    def __init__(self, sizes, *, rngs, width=4, both_ways=True):
        self.embed = nnx.Embed(sizes.ids, 3, rngs=rngs)
        self.lstm = nn.Stack(3, width, bidirectional=both_ways, rngs=rngs)
        self.head = nnx.Linear(self.lstm.out_features, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        return self.head(context.run(self.lstm, self.embed(inputs[..., 0])))


OWN = {"network": Net, "batch_size": 4, "bptt": 16, "quiet": True, "steps": 2}


def test_a_networks_arguments_are_stored_loaded_and_compared(tmp_path, cli):
    for run, width in (("a", np.int64(5)), ("b", 4)):
        longrnn.train(DOCUMENTS, tmp_path / run, network_args={"width": width}, **OWN)
    assert longrnn.load(tmp_path / "a", network=Net).hidden_states("ab").shape == (2, 10)
    assert cli("report", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "both.html").status == 0
    assert "network_args.width" in (tmp_path / "both.html").read_text()
    mistakes = {"network_args has changed": {"width": 6}, "unexpected keyword argument 'depth'": {"depth": 1}}
    for message, arguments in (mistakes | {"It is stored": {"width": print}}).items():
        with pytest.raises(LongRNNError, match=message):
            longrnn.train(DOCUMENTS, tmp_path / "a", network_args=arguments, **OWN)


def test_an_own_language_model_starts_a_tagger_whose_frozen_weights_keep_their_bits(tmp_path, caplog):
    longrnn.train(DOCUMENTS, tmp_path / "lm", task="lm", network_args={"both_ways": False}, **OWN)
    settings = OWN | {"init_from": tmp_path / "lm", "weight_decay": 0.5}
    longrnn.train(DOCUMENTS, tmp_path / "tagger", freeze=["embed", "lstm.forward"], **settings)
    before, after = (weights(tmp_path / run) for run in ("lm", "tagger"))
    old, new = (json.loads((tmp_path / run / "model/model.json").read_text())["alphabet"] for run in ("lm", "tagger"))
    for letter in "aX<":
        np.testing.assert_equal(
            after["embed.embedding"][new.index(letter)], before["embed.embedding"][old.index(letter)]
        )
    assert old.index("a") != new.index("a") and after["head.bias"].any()
    np.testing.assert_equal(after["lstm.forward.0.hidden_weights"], before["lstm.forward.0.hidden_weights"])
    (listed,) = [record.message for record in caplog.records if "start afresh" in record.message]
    assert "head.kernel" in listed and "lstm.backward.0.bias" in listed and "forward" not in listed
    for names, message in (
        (["emb"], "names no weight. The network's parts are embed, head, lstm"),
        (["embed", "lstm", "head"], "no weight to train"),
    ):
        with pytest.raises(LongRNNError, match=message):
            longrnn.train(DOCUMENTS, tmp_path / "other", freeze=names, **settings)
