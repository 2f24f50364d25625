"""Numbers beside a text. Only they show the labels here, so a model that is right has had them in their places."""

import dataclasses
import json

import numpy as np
import pytest
from flax import nnx

import longrnn
from longrnn import Document, LongRNNError, Span
from tests.support import write_jsonl

QUICK = {"hidden_size": 8, "embed_size": 4, "batch_size": 4, "steps": 80, "lr": 0.03, "dropout": 0.0, "quiet": True}
BY_CHARACTER = QUICK | {"ngrams": 1, "bptt": 16, "crf": False}


def marked(count, length=30, seed=0):
    rng = np.random.default_rng(seed)
    for number in range(count):
        starts = [at for at in range(0, length - 4, 6) if rng.random() < 0.5]
        features = np.c_[np.full(length, 100.0), rng.normal(size=length)]
        for start in starts:
            features[start : start + 3, 0] += 5
        yield Document("a" * length, [Span(at, at + 3, "X") for at in starts], id=f"d{number}", features=features)


def in_words(count, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        flags = rng.random(8) < 0.3
        yield Document(["word"] * 8, target=["B-X" if flag else "O" for flag in flags], features=flags)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """Its validation is cut from the end of one long document."""
    data = [Document("unlabelled", features=np.zeros((10, 2))), *marked(1, 12_000), Document("", [])]
    return longrnn.train(data, tmp_path_factory.mktemp("run"), spans_cut_words=True, **BY_CHARACTER)


def test_features_by_character_reach_training_and_every_way_to_tag(tagger):
    tests = list(marked(5, seed=1))
    (long,) = marked(1, 20_000, seed=2)
    assert tagger.scores["f1"] == tagger.evaluate(tests)["f1"] == 1
    assert list(tagger.tag_many(tests)) == [each.spans for each in tests]
    assert tagger.tag(long) == long.spans and tagger.tag("") == []


def test_the_command_reads_an_array_for_each_document(tagger, tmp_path, cli):
    tests = list(marked(3, seed=1))
    data = write_jsonl(tmp_path / "a.jsonl", tests)
    for each in tests:
        np.save(tmp_path / f"{each.id}.npy", np.asfortranarray(each.features))
    arrays = sorted(tmp_path.glob("*.npy"))
    assert json.loads(cli("eval", tagger.path, tmp_path, "--json", "--features", *arrays).out)["f1"] == 1
    assert "has no 'd2.npy'" in cli("tag", tagger.path, data, "--features", *arrays[:2]).err
    assert cli("tag", tagger.path, data, "--out", arrays[0], "--features", *arrays).status == 2


def test_features_by_word_choose_words_and_are_scored_as_whole_spans(tmp_path):
    model = longrnn.train(in_words(60), tmp_path, **QUICK)
    assert model.evaluate(in_words(9, seed=1))["f1"] == 1
    assert model.tag(Document("word word word", features=[0, 1, 0])) == [Span(5, 9, "X")]
    with pytest.raises(LongRNNError, match="document 1 has 3 words, and 2 rows of features"):
        model.tag(Document("word word word", features=[0, 1]))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"unit": "char"}, {"unit": "char", "stride": 3}, {}], ids=str)
def test_a_classifier_reads_them_too(settings, tmp_path):
    rows = 14 if settings else 3
    data = [Document("word word word", label=n % 2, features=np.full(rows, n % 2 + n / 99)) for n in range(40)]
    assert longrnn.train(data, tmp_path, **QUICK | settings).evaluate(data)["accuracy"] == 1


def test_an_own_network_has_their_size_and_their_standardised_values(tmp_path):
    class Passing(nnx.Module):
        def __init__(self, sizes, *, rngs):
            self.head = nnx.Linear(sizes.features, sizes.classes, rngs=rngs)

        def __call__(self, inputs, context):
            assert inputs.shape[2] == 1
            return context.output(self.head, context.features)

    (document,) = marked(1)
    model = longrnn.train(
        document, tmp_path, network=Passing, steps=1, valid_fraction=0, quiet=True, spans_cut_words=True
    )
    expected = (document.features - document.features.mean(0)) / document.features.std(0)
    np.testing.assert_allclose(model.hidden_states(document), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (np.zeros((31, 2)), "has 30 characters, and 31 rows"),
        (np.zeros((29, 2)), "has 30 characters, and 29 rows"),
        (np.zeros((30, 3)), "3 features"),
        (None, "0 (rows of )?features"),
        (["x"] * 30, "They must be numbers"),
        (np.full((30, 2), np.nan), "feature 0 of row 0 is nan"),
    ],
)
def test_features_of_the_wrong_length_width_or_kind_are_refused(features, message, tagger):
    first, second = marked(2)
    wrong = dataclasses.replace(second, features=features)
    with pytest.raises(LongRNNError, match=message):
        tagger.tag(wrong)
    with pytest.raises(LongRNNError, match=message):
        longrnn.plan([first, wrong], unit="char", spans_cut_words=True)


def test_what_cannot_take_features_says_so(tagger, model, tmp_path):
    with pytest.raises(LongRNNError, match="has 2 features beside the text, and the model reads 0"):
        model.tag(next(marked(1)))
    for call in (tagger.stream, lambda: tagger.export(tmp_path / "a.onnx")):
        with pytest.raises(LongRNNError, match="reads features beside the text"):
            call()
