"""Validation must be able to fail."""

import numpy as np
import pytest

import longrnn
from longrnn import Document, Span
from longrnn.config import Reading
from longrnn.data.holdout import split
from longrnn.data.read import read_labelled
from tests.support import TINY, contents, toy_documents, write_jsonl


def parts(documents, fraction=0.1, seed=0):
    return split(read_labelled(documents, Reading()), fraction, seed)


def texts(raw):
    return [text for text, _ in contents(raw)]


@pytest.mark.parametrize(("count", "copies", "words"), [(20, 2, (8, 12)), (60, 3, (8, 12)), (1, 2, (4000, 4001))])
@pytest.mark.parametrize("seed", range(3))
def test_equal_documents_are_held_out_together(count, copies, words, seed):
    train, valid = parts(toy_documents(count, 0, words) * copies, seed=seed)
    assert len(texts(valid)) == copies * len(set(texts(valid)))
    assert not any(held in text for held in texts(valid) for text in texts(train))
    assert 0.07 < valid.positions / (train.positions + valid.positions) < 0.2


def test_a_document_that_is_repeated_throughout_stays_in_training():
    common = Document("ok 1", [Span(3, 4, "NUM")])
    train, valid = parts([each for document in toy_documents(200) for each in (document, common, common)])
    assert texts(train).count("ok 1") == 400 and valid.documents > 10


def test_a_labels_only_span_moves_the_validation_part_and_does_not_shrink_it():
    (story,) = toy_documents(1, 0, (4000, 4001))
    spans = list(story.spans)
    spans[-8] = Span(spans[-8].start, spans[-8].end, "RARE")
    train, valid = parts(Document(story.content, spans), 0.2)
    assert valid.positions / len(story.content) == pytest.approx(0.2, abs=0.01)
    assert train.label_counts()[0][train.labels.index("RARE")] == 1
    assert train.spans + valid.spans == len(spans)


def rows(events, length=8000):
    target = np.full(length, "none", object)
    for start in events:
        target[start : start + 20] = "cough"
    return Document("".join(np.random.default_rng(0).choice(list("abc"), length)), target=list(target))


def test_validation_is_moved_to_where_there_are_events():
    train, valid = parts(rows(range(200, 6000, 400)))
    coughs = [part.label_counts()[0][part.labels.index("cough")] for part in (train, valid)]
    assert coughs == [13, 2] and valid.positions == 800


def test_without_an_event_to_spare_there_is_no_validation():
    assert parts(rows([200]))[1] is None


def test_given_validation_without_events_chooses_no_model():
    plan = longrnn.plan(rows(range(200, 6000, 400)), valid=rows([], 500), **TINY)
    assert "valid" not in plan.data and any("only one label" in warning for warning in plan.warnings)


def test_given_validation_that_repeats_training_is_counted(tmp_path, cli):
    documents = toy_documents(30)
    train = write_jsonl(tmp_path / "train.jsonl", documents)
    valid = write_jsonl(tmp_path / "valid.jsonl", [*documents[:3], *toy_documents(4, 1, (6, 9))])
    shown = cli("plan", train, "--valid", valid, "--hidden-size", 12)
    assert "flatter the scores: 3 of 7" in shown.out + shown.err


@pytest.mark.parametrize("seed", range(10))
def test_another_document_is_drawn_in_place_of_one_that_is_too_common(seed):
    documents = [Document(f"ok {number}", [Span(3, 4, "NUM")]) for number in (0, 0, 0, *range(1, 8))]
    assert texts(parts(documents, seed=seed)[1]) in [[f"ok {number}"] for number in range(1, 8)]


def test_a_stretch_before_the_end_cuts_no_span_at_either_edge():
    spans = [Span(start, start + 39, "AB"[start // 50 % 3 == 0]) for start in range(0, 10_000, 50)]
    text = "".join(np.random.default_rng(0).choice(list("abc"), 20_000))
    train, valid = parts(Document(text, spans))
    assert valid.spans and train.spans + valid.spans == len(spans)
