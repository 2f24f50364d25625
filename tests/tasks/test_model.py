import json
import shutil

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError, Span
from longrnn.runtime import engine
from tests.support import TINY, reference_outputs, toy_documents, toy_text, weights, write_jsonl


@pytest.mark.parametrize("length", [1, 31, 32, 33, 8192])
def test_every_length_agrees_with_one_whole_pass(model, trained, length):
    text = toy_text(length)
    states, probabilities = reference_outputs(trained, text)
    np.testing.assert_allclose(model.probabilities(text, window=32, sequential=True), probabilities, atol=1e-5)
    np.testing.assert_allclose(model.hidden_states(text, window=32), states, atol=3e-5)
    np.testing.assert_allclose(model.probabilities(text), probabilities, atol=1e-5)
    assert model.tag(text, window=32) == model.tag(text)


def test_a_length_of_65536_agrees_with_one_window(model):
    text = toy_text(65_536)
    whole = model.probabilities(text, window=65_536, sequential=True)
    np.testing.assert_allclose(model.probabilities(text, window=512, sequential=True), whole, atol=1e-5)
    np.testing.assert_allclose(model.probabilities(text), whole, atol=1e-4)


def test_an_empty_text_has_empty_results(model):
    assert model.tag("") == []
    assert model.probabilities("").shape == (0, len(model.classes))
    assert model.hidden_states("").shape == (0, 2 * TINY["hidden_size"])


def test_the_model_finds_the_spans_and_scores_them_by_mean_probability(model):
    text = "ab Xcd 123 <ef ab> c "
    spans, probabilities = model.tag(text), model.probabilities(text)
    assert spans == [Span(3, 6, "NAME"), Span(7, 10, "NUM"), Span(11, 18, "QUOTE")]
    columns = [model.classes.index(name) for name in ("B-NUM", "I-NUM", "E-NUM")]
    assert spans[1].score == pytest.approx(probabilities[[7, 8, 9], columns].mean(), abs=1e-6)


def test_iterators_give_what_the_lists_give(model):
    text = toy_text(10_000)
    assert list(model.iter_spans(text)) == model.tag(text)
    blocks = list(model.iter_hidden_states(text))
    assert len(blocks) > 1
    np.testing.assert_equal(np.concatenate(blocks), model.hidden_states(text))


def test_no_state_leaks_between_calls(model):
    x, y = toy_text(50, 1), "<" + toy_text(300, 2)
    first, _, again = (model.probabilities(text, window=32) for text in (x, y, x))
    np.testing.assert_equal(first, again)


def tagged(model, tmp_path, documents, **options):
    model.tag_files(write_jsonl(tmp_path / "in.jsonl", documents), tmp_path / "out.jsonl", **options)
    records = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    return [Document(r["text"], [Span(**span) for span in r["spans"]], id=r["id"]) for r in records]


def test_neighbours_change_nothing(model, tmp_path):
    short, long = Document("Xa 12"), Document("<" + toy_text(4999))
    (alone,) = tagged(model, tmp_path, [short])
    before, _, after = tagged(model, tmp_path, [short, long, short])
    assert len(alone.spans) == 2
    for other in (before, after):
        assert other.spans == alone.spans
        assert [span.score for span in other.spans] == pytest.approx([span.score for span in alone.spans], abs=2e-6)


@pytest.mark.parametrize("count", [1, 3, 125])
def test_any_number_of_documents_has_every_position_scored_once(model, trained, tmp_path, monkeypatch, count):
    monkeypatch.setattr(engine, "_GROUP_DOCUMENTS", 50)
    documents = [*toy_documents(count, 5), Document("", [], id=7)]
    scores, loss = model.evaluate(documents), 0
    for document in documents[:-1]:
        classes = ["O"] * len(document.content)
        for s in document.spans:
            parts = "S" if s.end == s.start + 1 else f"B{'I' * (s.end - s.start - 2)}E"
            classes[s.start : s.end] = [f"{part}-{s.label}" for part in parts]
        probabilities = reference_outputs(trained, document.content)[1]
        loss -= np.log(probabilities[range(len(classes)), list(map(model.classes.index, classes))]).sum()
    assert scores["positions"] == sum(len(document.content) for document in documents)
    assert scores["loss"] == pytest.approx(loss / scores["positions"], rel=1e-4)
    assert tagged(model, tmp_path, documents) == [Document(d.content, model.tag(d), id=d.id) for d in documents]


def test_scores_count_positions_and_exact_spans_and_lacking_labels_are_misses(model):
    text = "ab Xcd 123 <ef ab> c "
    gold = [Span(0, 2, "NEW"), Span(3, 6, "NAME"), Span(7, 9, "NUM"), Span(11, 18, "QUOTE")]
    scores = model.evaluate([Document(text, gold), Document("unlabelled")])
    assert (scores["positions"], scores["unlabelled_documents"]) == (21, 1)
    assert [scores[key] for key in ("accuracy", "precision", "recall", "f1")] == pytest.approx(
        [18 / 21, 2 / 3, 2 / 4, 4 / 7]
    )
    by_label = {
        label: (s["f1"], s["accuracy"], s["gold_spans"], s["predicted_spans"]) for label, s in scores["labels"].items()
    }
    assert by_label == {"NAME": (1, 1, 1, 1), "NUM": (0, 1, 1, 1), "QUOTE": (1, 1, 1, 1), "NEW": (0, 0, 1, 0)}


def test_both_kernels_give_the_same_probabilities(trained, native_kernels):
    native, portable = (longrnn.load(trained / "model", kernel=kernel) for kernel in ("native", "portable"))
    assert (native.kernel[:6], portable.kernel) == ("native", "portable")
    np.testing.assert_allclose(native.probabilities(toy_text(200)), portable.probabilities(toy_text(200)), atol=1e-5)


def test_the_saved_model_gives_the_same_probabilities_in_pytorch(model, trained):
    torch = pytest.importorskip("torch")
    about = json.loads((trained / "model" / "model.json").read_text())
    net = torch.nn.Module()
    net.embedding = torch.nn.Embedding(len(about["alphabet"]), about["embed_size"])
    net.rnn = torch.nn.LSTM(about["embed_size"], about["hidden_size"], about["layers"], bidirectional=True)
    net.head = torch.nn.Linear(2 * about["hidden_size"], len(about["classes"]))
    net.load_state_dict({name: torch.tensor(array) for name, array in weights(trained).items()})
    text = toy_text(500)
    with torch.no_grad():
        expected = net.head(net.rnn(net.embedding(torch.tensor([*map(about["alphabet"].index, text)])))[0]).softmax(-1)
    np.testing.assert_allclose(model.probabilities(text, window=32), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.safetensors", lambda content: content[:-1] + bytes([content[-1] ^ 1]), "does not match its checksum"),
        ("model.json", lambda content: content[:100], "damaged"),
        ("model.json", lambda content: content.replace(b'"format_version": ', b'"format_version": 99'), "99.*Upgrade"),
        ("model.json", lambda content: content.replace(b'"layers": 2', b'"layers": 1'), "json does not match"),
        ("model.json", lambda content: content.replace(b'"X"', b'"Y"'), "json does not match"),
        ("model.json", lambda content: content.replace(b"description_", b""), "lacks 'description_sha256'"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(trained, tmp_path, file, change, message):
    shutil.copytree(trained / "model", tmp_path / "model")
    (tmp_path / "model" / file).write_bytes(change((trained / "model" / file).read_bytes()))
    with pytest.raises(LongRNNError, match=message):
        longrnn.load(tmp_path / "model")
