"""Taggers of words, from training to their outputs."""

import json

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from tests.support import TINY, contents, toy_documents, weights, write_files

SETTINGS = TINY | {"embed_size": 8, "lr": 0.03, "dropout": 0.1, "quiet": True}
ENDINGS = {"ed": "VERB", "ly": "ADV", "ion": "NOUN"}


def sentences(count, seed=0):
    """Words that are nearly all new, whose endings give their tags."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        endings = rng.choice(list(ENDINGS), rng.integers(2, 7)).tolist()
        tokens = ["".join(rng.choice(list("bcdfgéa"), 6)) + ending for ending in endings]
        yield Document([*tokens, "."], target=[*map(ENDINGS.get, endings), "PUNCT"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = tmp_path_factory.mktemp("words") / "run"
    longrnn.train(sentences(200), run, steps=120, **SETTINGS)
    return run


@pytest.fixture(scope="module")
def tagger(run):
    return longrnn.load(run)


def test_unseen_words_are_tagged_by_their_spelling(tagger):
    documents = list(sentences(20, seed=1))
    scores = tagger.evaluate(documents)
    assert (scores["accuracy"], scores["positions"]) == (1, sum(len(each.content) for each in documents))


def test_offsets_are_code_points_of_a_text_or_of_joined_tokens(tagger):
    text = "  béfaly\n\tdagaced."
    assert tagger.tag(text) == [Span(2, 8, "ADV"), Span(10, 17, "VERB"), Span(17, 18, "PUNCT")]
    assert tagger.tag(["béfaly", "dagaced"]) == [Span(0, 6, "ADV"), Span(7, 14, "VERB")]
    assert tagger.words(text) == [(2, 8), (10, 17), (17, 18)]
    assert tagger.probabilities(text).shape == (3, 5)
    assert tagger.tag(" ") == tagger.tag("") == []


def test_windows_do_not_change_the_result(tagger):
    text = " ".join(token for each in sentences(60, seed=2) for token in each.content)
    whole = tagger.probabilities(text, sequential=True)
    np.testing.assert_allclose(tagger.probabilities(text, window=16), whole, atol=1e-4)


def test_files_are_tagged_and_scored_again(run, cli, tmp_path):
    records = [{"text": text} for text in ("gaged faly.", "", " ", "cacion")]
    (source,) = write_files(tmp_path, {"a.jsonl": "".join(json.dumps(record) + "\n" for record in records)})
    out = tmp_path / "b.jsonl"
    assert cli("tag", run, source, "--out", out).status == 0
    tagged = [json.loads(line) for line in out.read_text().splitlines()]
    found = [[(each["text"][s["start"] : s["end"]], s["label"]) for s in each["spans"]] for each in tagged]
    assert found == [[("gaged", "VERB"), ("faly", "ADV"), (".", "PUNCT")], [], [], [("cacion", "NOUN")]]
    assert json.loads(cli("eval", run, out, "--json").out)["f1"] == 1
    assert cli("tag", run, source, "--out", tmp_path / "b.npy").status == 0
    assert np.load(tmp_path / "b.npy").shape == (4, 5)


@pytest.mark.parametrize("unit", ["char", "word"])
def test_conll_has_the_spans_that_json_has(unit, trained, cli, tmp_path):
    if unit == "word":
        trained = tmp_path / "run"
        longrnn.train(toy_documents(100), trained, unit="word", steps=60, valid_fraction=0, **SETTINGS)
    (source,) = write_files(tmp_path, {"a.txt": "ab Xab/12 cd <Xfe> 345, de Xc12 "})
    spans = {}
    for format in ("jsonl", "conll"):
        out = tmp_path / f"b.{format}"
        assert cli("tag", trained, source, "--out", out).status == 0
        ((text, found),) = contents(read_labelled(out, Reading()))
        spans[format] = [(text[span.start : span.end].split(), span.label) for span in found]
    assert spans["conll"] == spans["jsonl"] != []


def test_gold_inside_a_word_counts_as_a_miss(tagger, caplog):
    scores = tagger.evaluate(Document("gaged faly", [Span(0, 5, "VERB"), Span(6, 9, "ADV")]))
    assert scores["recall"] == 0.5
    assert "count as misses: 1 of 2" in caplog.text


def test_unlabelled_words_are_neither_right_nor_wrong(tagger):
    scores = tagger.evaluate(Document(["gaged", "faly", "cacion"], target=["VERB", None, "ADV"]))
    assert (scores["accuracy"], scores["predicted_spans"], scores["f1"]) == (0.5, 2, 0.5)


def test_spans_of_characters_are_left_out_where_nobody_has_labelled(model):
    scores = model.evaluate(Document(["12", "<ab", "cd>", "Xab", "7"], target=["B-NUM", None, None, "B-NAME", None]))
    assert (scores["predicted_spans"], scores["f1"]) == (2, 1)


def test_a_run_of_words_resumes_to_the_same_bits(run, tmp_path):
    for steps in (50, 120):
        longrnn.train(sentences(200), tmp_path / "run", steps=steps, **SETTINGS)
    np.testing.assert_equal(weights(tmp_path / "run"), weights(run))


@pytest.mark.slow
def test_nested_spans_are_learned_by_words(tmp_path):
    def nested(count, seed):
        for document in toy_documents(count, seed):
            quotes = [span for span in document.spans if span.label == "QUOTE"]
            yield Document(document.content, [*document.spans, *(Span(s.start + 1, s.end - 1, "IN") for s in quotes)])

    model = longrnn.train(nested(300, 0), tmp_path, unit="word", overlaps="keep", crf=True, steps=200, **SETTINGS)
    assert model.evaluate(nested(30, 1))["f1"] > 0.95
    assert model.tag("ab <cd cd> 12") == [Span(4, 9, "IN"), Span(3, 10, "QUOTE"), Span(11, 13, "NUM")]


@pytest.mark.slow
def test_vectors_make_a_tagger_read_words_and_tell_it_of_unseen_ones(tmp_path):
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("abcdefgh"), 7)) for _ in range(60)]
    vectors = rng.normal(0, 0.1, (60, 4)) + np.eye(4)[np.arange(60) % 2]
    lines = "".join(f"{name} {' '.join(map(str, row))}\n" for name, row in zip(names, vectors, strict=True))
    (path,) = write_files(tmp_path, {"v.txt": lines})

    def documents(numbers):
        for chosen in rng.choice(numbers, (100, 5)):
            spans = [Span(8 * at, 8 * at + 7, "ODD") for at, number in enumerate(chosen) if number % 2]
            yield Document(" ".join(names[number] for number in chosen), spans)

    model = longrnn.train(
        documents(range(40)), tmp_path / "run", vectors=path, steps=100, **SETTINGS | {"embed_size": 4}
    )
    assert model.evaluate(documents(range(40, 60)))["f1"] > 0.9


@pytest.mark.parametrize(
    ("data", "settings", "part"),
    [
        (sentences, {"unit": "char"}, "a tag for each word, which needs"),
        (sentences, {"ngrams": 2}, "is for characters"),
        (toy_documents, {"unit": "word", "stride": 2}, "is for characters"),
        (toy_documents, {"unit": "byte"}, "characters or words"),
        (lambda count: [Document(np.ones(9), [Span(0, 2, "A")])], {"unit": "word"}, "no text with words|is numbers"),
    ],
)
def test_what_does_not_go_with_the_unit_is_refused(data, settings, part):
    with pytest.raises(LongRNNError, match=part):
        longrnn.plan(data(5), **settings)


def test_a_model_of_characters_has_no_words(model):
    with pytest.raises(LongRNNError, match="has no words"):
        model.words("a b")
