"""Models with one result for each document: trained, used, scored, shown and resumed."""

import json
import re

import numpy as np
import optax
import pytest
from flax import nnx
from safetensors.numpy import load_file

import longrnn
from longrnn import Document, LongRNNError, nn
from longrnn.system.column import DerivedColumn
from longrnn.tasks.classify import evidence
from tests.support import metrics, weights

SMALL = {"hidden_size": 8, "embed_size": 8, "batch_size": 8, "dropout": 0.1, "lr": 0.03, "quiet": True}
FILLER = ["the", "film", "was", "a", "plot", "and"]


def reviews(count, seed=0, label=lambda words: "<pos>" if "good" in words else "neg"):
    rng = np.random.default_rng(seed)
    for number in range(count):
        words = list(rng.choice(FILLER, 11))
        for word in ("good", "long"):
            words.insert(rng.integers(11), word if rng.random() < 0.5 else "a")
        yield Document(" ".join(words), label=label(words), id=f"={number}")


def write(path, documents):
    path.write_text("".join(json.dumps({"id": d.id, "text": d.content, "label": d.label}) + "\n" for d in documents))
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviews")
    longrnn.train(write(folder / "train.jsonl", reviews(200)), folder / "run", steps=100, **SMALL)
    return folder / "run"


def test_a_classifier_gives_one_result_for_any_window_and_for_an_empty_document(run):
    model = longrnn.load(run)
    assert (model.task, model.classes, model.scores["accuracy"]) == ("classify", ["<pos>", "neg"], 1)
    tests = list(reviews(30, seed=1))
    assert list(model.classify_many(tests)) == [each.label for each in tests] == list(map(model.classify, tests))
    long = "the film was a plot " * 900 + "good"
    whole = model.probabilities(long)
    assert whole.shape == (2,) and whole.sum() == pytest.approx(1)
    np.testing.assert_allclose(model.probabilities(long, window=100), whole, atol=1e-5)
    empty, again = model.probabilities_many([" ", long])
    np.testing.assert_allclose(again, whole, atol=1e-5)
    assert abs(empty - 0.5).max() < 0.1 and model.hidden_states("a good film").shape == (3, 16)
    with pytest.raises(LongRNNError, match=r"is a classifier .* cannot tag. Use tag, Model\.classify or eval"):
        model.tag("a film")
    with pytest.raises(LongRNNError, match="cannot be exported: it is a classifier"):
        model.export(run.parent / "a.onnx")


def test_eval_scores_what_a_count_by_hand_does_and_reads_what_tag_writes(run, cli, tmp_path):
    gold = [("a good film", "<pos>"), ("a good plot", "neg"), ("the film", "neg"), ("a plot", "odd"), ("and", None)]
    data = write(tmp_path / "a.jsonl", [Document(text, label=label, id=f"={text}") for text, label in gold])
    records = [json.loads(line) for line in cli("tag", run, data).out.splitlines()]
    assert [(each["id"], each["label"]) for each in records[:3:2]] == [("=a good film", "<pos>"), ("=the film", "neg")]
    scores = json.loads(cli("eval", run, data, "--json").out)
    assert (scores["documents"], scores["accuracy"]) == (4, 0.5)
    assert scores["macro_f1"] == pytest.approx((2 / 3 + 1 / 2 + 0) / 3)
    chances = [records[0]["score"], 1 - records[1]["score"], records[2]["score"]]
    assert scores["loss"] == pytest.approx(-np.log(chances).mean(), rel=0.02)
    assert scores["labels"]["neg"] == {"documents": 2, "predicted": 2, "precision": 0.5, "recall": 0.5, "f1": 0.5}
    assert "Always answering neg would get 50.00% of documents right" in cli("eval", run, data).out
    assert cli("tag", run, data, "--out", tmp_path / "b.jsonl").status == 0
    assert json.loads(cli("eval", run, tmp_path / "b.jsonl", "--json").out)["accuracy"] == 1
    assert cli("tag", run, data, "--to", "csv").out.startswith("id,label,score\n'=a good film,<pos>,0.9")
    assert "cannot tag a stream" in cli("tag", run, data, "--stream").err


def test_the_page_shades_the_word_that_decided_and_the_report_counts_documents(run, cli, tmp_path):
    data = write(tmp_path / "a.jsonl", [Document("the <b> film was good and a plot"), Document("")])
    page = cli("tag", run, data, "--to", "html").out
    assert re.findall(r'<mark class="s8">(\w+)', page) == ["darker", "good"] and "<b>&lt;pos&gt;</b>" in page
    assert "the &lt;b&gt; film" in re.sub("</?mark[^>]*>", "", page)
    report = (run / "report.html").read_text()
    assert "validation documents" in report and "by position" not in report
    assert metrics(run)[-1]["positions_per_second"] > 0


@pytest.mark.parametrize("pools", [["mean", "max", "first", "last"], ["attention"]])
def test_the_positions_shares_add_up_to_the_score(pools):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(4, 3)).repeat(3, axis=0)[:11]
    params = {"output.weights": rng.normal(size=(3 * len(pools), 2))}
    params |= {"attention": rng.normal(size=3)} if "attention" in pools else {}
    attention = np.exp(states @ params.get("attention", np.zeros(3)))
    pooled = {"mean": states.mean(0), "max": states.max(0), "attention": attention @ states / attention.sum()}
    pooled |= {"first": states[0], "last": states[-1]}
    excess = np.concatenate([pooled[how] - pooled["mean"] for how in pools]) @ params["output.weights"] @ [1, -1]
    shares = evidence.of_pooling(DerivedColumn.of(states), pools, params, np.array([1, -1]), stride=3)
    assert shares.read().sum() == pytest.approx(excess, rel=1e-5)


def test_a_resumed_classifier_has_the_same_bits_and_one_can_start_another(run, tmp_path):
    data = run.parent / "train.jsonl"
    for steps in (40, 100):
        longrnn.train(data, tmp_path / "run", steps=steps, **SMALL)
    np.testing.assert_equal(weights(tmp_path / "run"), weights(run))
    more = reviews(20, label=lambda words: "<pos>" if "good" in words else "fair")
    assert longrnn.plan(more, init_from=str(run)).data["train"]["labels"].keys() == {"<pos>", "fair"}


def test_each_of_a_list_of_labels_is_learned_as_yes_or_no(tmp_path):
    def topics(words):
        return [word for word in ("good", "long") if word in words] + [f"z{n}" for n in range(16)] * ("good" in words)

    model = longrnn.train(reviews(200, label=topics), tmp_path, steps=400, class_weights="balanced", **SMALL)
    tests = list(reviews(20, seed=1, label=topics))
    assert list(model.classify_many(tests)) == [sorted(each.label) for each in tests] and [] in [d.label for d in tests]
    assert [model.evaluate(tests)[name] for name in ("accuracy", "macro_f1", "micro_f1")] == [1, 1, 1]
    with pytest.raises(LongRNNError, match="the model has a list of the labels that apply"):
        model.evaluate(reviews(3))


def test_a_measurement_is_predicted_in_its_own_unit(tmp_path, cli):
    def size(words):
        return 100.5 + 20 * ("good" in words) - 5 * ("long" in words)

    data = write(tmp_path / "a.jsonl", reviews(200, label=size))
    for steps in (50, 150):
        model = longrnn.train(data, tmp_path / "run", steps=steps, **SMALL)
    tests = list(reviews(20, seed=1, label=size))
    errors = np.subtract(list(model.predict_many(tests)), [each.label for each in tests])
    assert model.task == "regress" and abs(errors).max() < 4
    assert model.evaluate(tests)["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    record = json.loads(cli("tag", tmp_path / "run", data).out.splitlines()[0])
    assert record["label"] == pytest.approx(model.predict(record["text"]), abs=1e-3)


class Pooled(nnx.Module):
    def __init__(self, sizes, *, rngs):
        self.embed = nnx.Embed(sizes.ids, 8, rngs=rngs)
        self.layer = nn.MinGRU(8, 8, time_scale=2, rngs=rngs)
        self.head = nnx.Linear(8, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        return self.head(context.pool(context.run(self.layer, self.embed(inputs[..., 0]), reverse=True), "attention"))


@pytest.mark.slow
def test_an_own_network_and_loss_classify_and_whole_numbers_come_back_as_such(tmp_path):
    data = list(reviews(100, label=lambda words: 10 if "good" in words else 2))
    loss = optax.softmax_cross_entropy_with_integer_labels
    model = longrnn.train(data, tmp_path / "run", network=Pooled, loss=loss, steps=150, lr=0.03, quiet=True)
    assert model.classes == [2, 10] and list(model.classify_many(data)) == [each.label for each in data]
    model.tag_files(write(tmp_path / "a.jsonl", data[:4]), tmp_path / "a.html")
    assert (tmp_path / "a.html").read_text().count('<mark class="s8">') > 4


@pytest.mark.slow
def test_the_full_gradient_is_the_same_in_windows_and_a_truncated_one_is_not(tmp_path):
    rng = np.random.default_rng(0)
    data = [Document("".join(rng.choice(list("abc"), 200 + number)), label=number % 2) for number in range(16)]
    settings = SMALL | {"steps": 3, "ngrams": 1, "cell": "mingru", "layers": 1, "optimizer": "sgd", "valid_fraction": 0}
    ways = {"whole": {}, "windows": {"window": 48}, "truncated": {"bptt": 48}}
    whole, windows, truncated = (
        longrnn.train(data, tmp_path / name, **settings | way).probabilities("abc" * 50) for name, way in ways.items()
    )
    assert abs(windows - whole).max() < 1e-5 < abs(truncated - whole).max() / 100


@pytest.mark.parametrize(("labels", "ngrams"), [(("no", "yes"), 2), ((0, 1), 1)])
def test_a_language_model_gives_a_classifier_its_weights_and_none_of_its_classes(labels, ngrams, tmp_path):
    documents = [Document(f"{'ab'[n % 2]} {n}", label=labels[n % 2]) for n in range(20)]
    quick = {"steps": 2, "quiet": True}
    longrnn.train(documents, tmp_path / "lm", task="lm", hidden_size=8, ngrams=ngrams, bptt=8, batch_size=2, **quick)
    model = longrnn.train(documents, tmp_path / "run", init_from=tmp_path / "lm", freeze=["stack.forward"], **quick)
    assert model.classes == list(labels) and model.classify("a 1") in labels
    before, after = (load_file(tmp_path / run / "model/model.safetensors") for run in ("lm", "run"))
    np.testing.assert_equal(after["rnn.weight_hh_l0"], before["rnn.weight_hh_l0"])
