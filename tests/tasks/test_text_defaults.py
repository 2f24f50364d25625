"""The defaults for text follow what is measured of it, and give way to the user's settings."""

import numpy as np
import pytest

from longrnn import Document, LongRNNError, Span
from longrnn.fitting import Job
from longrnn.tasks import text_defaults
from tests.support import toy_documents, toy_text


def settings_for(data, **given):
    job = Job(given)
    job.read(data, None, {})
    return job.config.flat()


def pairs_of(alphabet, length):
    codes = np.random.default_rng(0).integers(alphabet, size=length) + 0x4E00
    return Document("".join(map(chr, codes)), [Span(at, at + 2, "W") for at in range(0, length, 2)])


def test_ngrams_are_as_long_as_recur_and_novel_ones_get_more_dropout():
    found = [settings_for(pairs_of(alphabet, 60_000)) for alphabet in (8, 30, 2000)]
    assert [(each["ngrams"], each["dropout"]) for each in found] == [(4, 0.2), (3, 0.3), (2, 0.5)]
    assert settings_for(pairs_of(8, 30_000))["dropout"] == 0.4  # for its few spans


def test_phrases_get_a_second_layer_unless_the_size_is_given():
    names = Document("we met Ada there " * 500, [Span(at + 7, at + 10, "PER") for at in range(0, 8500, 17)])
    assert [settings_for(names)[name] for name in ("layers", "ngrams")] == [2, 2]
    assert settings_for(names, hidden_size=8)["layers"] == settings_for(pairs_of(8, 100))["layers"] == 1


def test_plenty_of_text_gets_the_fastest_network(monkeypatch):
    monkeypatch.setattr(text_defaults, "_PLENTY", 100)
    found = settings_for(toy_documents(50))
    assert (found["ngrams"], found["crf"], found["weight_dropout"]) == (1, False, 0)


@pytest.mark.parametrize(
    "given", [{"ngrams": 1}, {"bidirectional": False}, {"class_weights": "balanced"}, {"label_smoothing": 0.1}]
)
def test_a_crf_is_the_default_unless_a_setting_rules_it_out(given):
    assert settings_for(toy_documents(20))["crf"]
    assert not settings_for(toy_documents(20), **given)["crf"]


def test_labels_of_single_positions_get_no_crf():
    assert not settings_for(Document("abc", [Span(1, 2, "B")]))["crf"]
    assert not settings_for(Document("abc", target=["X", "X", "Y"]))["crf"]


def test_no_dropout_means_none_of_the_weights_either():
    assert settings_for(toy_documents(20), dropout=0)["weight_dropout"] == 0


def test_the_unit_follows_the_vectors(tmp_path):
    (words := tmp_path / "words.txt").write_text("abc 1 2\nde 3 4\na 5 6\n")
    (letters := tmp_path / "letters.txt").write_text("a 1 2\nb 3 4\n")
    assert settings_for(toy_documents(20), vectors=words)["unit"] == "word"
    assert settings_for(toy_documents(20), vectors=letters)["unit"] == "char"
    assert settings_for(pairs_of(8, 100), vectors=words)["unit"] == "char"
    with pytest.raises(LongRNNError, match="has vectors of words, and this run reads characters"):
        settings_for(toy_documents(20), vectors=words, unit="char")


@pytest.mark.parametrize(("length", "held"), [(2000, 200), (400_000, 10_000)])
def test_a_language_model_holds_out_little(length, held):
    job = Job({"task": "lm"})
    text = toy_text(1000) * (length // 1000)
    assert job.prepare(job.read(Document(text), None, {})).valid.positions == held
