"""Lists of texts, and short calls."""

import itertools
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError
from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.files import lists
from longrnn.files.parts import FoundBatch
from longrnn.runtime import engine
from longrnn.system import host
from longrnn.tasks.tag.results import spans_in
from tests import stored
from tests.stored import assert_same_spans
from tests.support import reference_outputs, toy_text

slow = pytest.mark.slow


def test_packed_texts_agree_with_one_whole_pass_over_each(model, trained):
    texts = [toy_text(length, length) for length in [*range(0, 70, 3), 0, 0, 200, 16, 17]]
    results = zip(texts, model.hidden_states_many(texts), model.probabilities_many(texts), strict=True)
    for text, *found in results:
        assert [array.shape for array in found] == [(len(text), 24), (len(text), len(model.classes))]
        for array, expected in zip(found, reference_outputs(trained, text) if text else found, strict=True):
            np.testing.assert_allclose(array, expected, atol=3e-5)
            assert array.flags.owndata and array.flags.writeable


def test_many_outputs_of_packed_texts_stay_on_the_device_and_are_the_same(monkeypatch):
    name = "v2-stride-crf"
    model = stored.load(name)
    texts = [stored.content(name, length, length) for length in (0, 61, 1, 0, 200, 33, 64, 0)]
    expected = list(model.probabilities_many(texts)), list(model.tag_many(texts))
    monkeypatch.setattr(engine, "_MOST_BYTES_COPIED", 0)
    monkeypatch.setattr(engine, "MemoryOutputs", None)
    np.testing.assert_equal((list(model.probabilities_many(texts)), list(model.tag_many(texts))), expected)


@pytest.mark.parametrize("genes", [0, 3])
def test_a_large_batch_gives_the_spans_that_its_rows_give_one_by_one(genes):
    rng = np.random.default_rng(0)
    rows = np.zeros(100, SCORED_SPAN)
    for field, most in {"start": 1 << 40, "end": 1 << 40, "label": 1, "group": genes}.items():
        rows[field] = rng.integers(0, most + 1, len(rows))
    rows["score"] = rng.random(len(rows))
    batch = FoundBatch(rows, 7, ["a", "bc"])
    one_by_one = [span for row in rows for span in spans_in(batch._replace(rows=row[None]))]
    assert repr(spans_in(batch)) == repr(one_by_one)


@pytest.mark.parametrize(
    "name",
    [
        *("v2-stride-crf", "v2-word-tags", "v1-lm"),
        *(pytest.param(name, marks=slow) for name in ("v1-ngrams", "v1-tokens", "v2-tracks", "v2-columns")),
        pytest.param("v2-unspliced-genes", marks=slow),
    ],
)
def test_every_kind_of_model_gives_a_list_what_plain_sweeps_give_each_text(name):
    model = stored.load(name)
    texts = [stored.content(name, length, length) for length in (0, 61, 1, 0, 200, 33, 64, 0)]
    texts.insert(5, stored.example(name))
    plain = {"window": 64 * model._network.stride.length, "sequential": True}
    for found, text in zip(model.probabilities_many(iter(texts)), texts, strict=True):
        np.testing.assert_allclose(found, model.probabilities(text, **plain), atol=1e-5)
    if model.labels:
        found = list(model.tag_many(map(Document, texts)))
        assert any(found)
        for spans, text in zip(found, texts, strict=True):
            assert_same_spans(spans, model.tag(text, **plain))


@slow
def test_a_regression_predicts_a_list(tmp_path):
    signals = [np.random.default_rng(length).normal(size=(length, 2)) for length in (50, 0, 7)]
    data = Document(signals[0], target=signals[0].sum(1))
    model = longrnn.train(data, tmp_path, hidden_size=4, steps=2, valid_fraction=0, quiet=True)
    for found, signal in zip(model.predict_many(signals), signals, strict=True):
        np.testing.assert_allclose(found, model.predict(signal, window=64), atol=1e-5)


@slow
def test_tokens_long_texts_and_short_ones_keep_their_order_and_their_own_rules(model, monkeypatch):
    monkeypatch.setattr(lists, "MOST_ITEMS", 4)
    tokens = ["ab", "Xcd<ef>", "c12"]
    texts = [" ".join(tokens), tokens, toy_text(2100), "", toy_text(30), Document(tokens), toy_text(2200, 1), "12 "]
    found = list(model.tag_many(texts))
    assert found[0] != found[1]
    for spans, text in zip(found, texts, strict=True):
        assert_same_spans(spans, model.tag(text), 1e-4)


@pytest.mark.parametrize("text", ["", "ab 12 " * 30, "ab 12 " * 100_000], ids=len)
def test_an_endless_generator_is_read_a_bounded_batch_at_a_time(text):
    taken = itertools.count(1)
    batch = next(lists.batches((text for _ in taken), longest=2048, positions=1000))
    assert len(batch) == next(taken) - 1 == {0: lists.MOST_ITEMS, 180: 6, 600_000: 4}[len(text)]


def test_results_come_from_an_endless_generator(model, monkeypatch):
    monkeypatch.setattr(lists, "MOST_ITEMS", 5)
    found = itertools.islice(model.tag_many(f"ab {number} " for number in itertools.count(100)), 12)
    assert [[span.label for span in spans] for spans in found] == [["NUM"]] * 12


def test_a_generator_may_fill_the_same_array_again():
    model = stored.load("v2-columns")
    recordings = [stored.content("v2-columns", 9, seed) for seed in range(3)]

    def refilled(buffer):
        for recording in recordings:
            for row, values in zip(buffer, recording.tolist(), strict=True):
                row[:] = values
            yield buffer

    for buffer in (np.zeros((9, 2)), np.zeros((9, 2)).tolist()):
        np.testing.assert_equal(*(list(model.probabilities_many(each)) for each in (refilled(buffer), recordings)))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (None, "the item at index 3: the content is a NoneType"),
        (b"ab", "the item at index 3: the content is a bytes"),
        (Document(["a", ""], id="x"), r"the item at index 3 \('x'\): token 1"),
        (np.zeros((4, 2)), "the item at index 3 and on: this is numbers"),
    ],
)
def test_a_bad_item_is_named_after_the_results_of_those_before_it(model, monkeypatch, bad, message):
    monkeypatch.setattr(lists, "MOST_ITEMS", 2)
    results = model.tag_many(["12 ", "ab", "ab 34 ", bad, "56 "])
    assert [len(spans) for spans in itertools.islice(results, 3)] == [1, 0, 1]
    with pytest.raises(LongRNNError, match=message):
        next(results)


def test_a_generators_own_error_comes_after_the_results_of_its_items(model):
    results = model.tag_many("ab 12 "[: 6 // number] for number in (1, 3, 0))
    assert [len(next(results)), len(next(results))] == [1, 0]
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize("texts", ["ab 12", b"ab", Document("ab"), Path("a.txt"), {"a": "ab"}, None])
def test_one_text_in_place_of_a_list_is_refused_at_the_call(model, texts):
    for method in (model.tag_many, model.probabilities_many, model.hidden_states_many):
        with pytest.raises(LongRNNError, match=rf"{method.__name__} got .*an iterable of documents"):
            method(texts)


def test_one_table_in_place_of_a_list_is_refused_and_a_stack_of_tables_is_not():
    model = stored.load("v2-columns")
    with pytest.raises(LongRNNError, match="got one ndarray"):
        model.tag_many(np.zeros((5, 2)))
    assert len(list(model.tag_many(np.zeros((3, 5, 2))))) == 3
    assert list(model.tag_many([])) == []


@pytest.mark.parametrize("name", ["v2-stride-crf", "v2-columns", "v2-word-tags"])
def test_a_short_call_makes_no_file_and_once_warm_reads_none(name, monkeypatch):
    model, text = stored.load(name), stored.content(name, 61)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: pytest.fail("A scratch file was made."))
    first = model.tag(text), model.probabilities(text)
    monkeypatch.setattr(host, "_read", lambda path: pytest.fail(f"{path} was read."))
    monkeypatch.setattr("shutil.disk_usage", lambda _: pytest.fail("The disk was asked for its space."))
    np.testing.assert_equal((model.tag(text), model.probabilities(text)), first)


def test_a_short_call_that_cannot_fit_is_refused(trained):
    with pytest.raises(LongRNNError, match="memory is 50 MiB"):
        longrnn.load(trained, memory="50MiB").tag("ab 12")


def test_threads_may_share_a_model(model):
    texts = [toy_text(length, length) for length in range(20, 60)]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(model.probabilities, texts))
    np.testing.assert_equal(found, [model.probabilities(text) for text in texts])
