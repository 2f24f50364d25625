import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError, Span
from longrnn.config import Config, Reading
from longrnn.data.dataset import Dataset
from longrnn.data.encoders import alphabet as alphabet_module
from longrnn.data.encoders.alphabet import fit_alphabet
from longrnn.data.holdout import split
from longrnn.data.read import read_labelled
from longrnn.storage import corpus_cache
from longrnn.system.column import Column
from tests.support import contents, toy_documents


def raw_of(documents, **reading):
    return read_labelled(documents, Reading.of(**reading))


def test_take_and_put_equal_indexing():
    rows = np.arange(60).reshape(30, 2)
    column = Column(np.int16, (2,))
    copy = Column(np.int16, (2,))
    column.append(rows)
    positions = np.array([[-1, 0, 1, 2, -1, -1], [7, 8, 3, -1, 29, 4], [5, 6, -1, 9, 10, -1]]).T
    taken = column.take(positions)
    np.testing.assert_equal(taken, np.where(positions[..., None] >= 0, rows[positions], 0))
    copy.put(positions, taken)
    np.testing.assert_equal(copy.read(0, 11), rows[:11])


def test_the_raw_corpus_keeps_every_code_point_and_leaves_out_unlabelled_documents():
    kept = [("plain", []), ("", []), ("é\r\n", [Span(0, 1, "A")]), ("中\U0001f4f7\ud83d\0", [Span(1, 3, "B")])]
    raw = raw_of([document for pair in kept for document in (Document("left out"), Document(*pair))])
    assert contents(raw) == kept
    assert raw.unlabelled == 4


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("longest", [(0, 6, "L"), (8, 9, "Z")]),
        ("shortest", [(1, 2, "S"), (4, 8, "F"), (8, 9, "Z")]),
        ("trim", [(0, 6, "L"), (6, 8, "F"), (8, 9, "Z")]),
        ("first", [(1, 2, "S"), (4, 8, "F"), (8, 9, "Z")]),
    ],
)
def test_overlap_rules(rule, kept):
    spans = [Span(8, 9, "Z"), Span(4, 8, "F"), Span(0, 6, "L"), Span(1, 2, "S"), Span(8, 9, "Z")]
    raw = raw_of([Document("before", []), Document("0123456789", spans)], overlaps=rule)
    assert contents(raw)[1][1] == [Span(*span) for span in kept]


def test_first_keeps_the_first_listed_whatever_its_length():
    spans = [Span(1, 4, "A"), Span(0, 9, "B"), Span(2, 3, "C")]
    assert contents(raw_of(Document("0123456789", spans), overlaps="first"))[0][1] == spans[:1]


@pytest.mark.parametrize(
    ("span", "message"),
    [
        (Span(2, 9, "A"), "span 2-9 ends after the text, which has 5 characters"),
        (Span(-1, 2, "A"), "lies outside"),
        (Span(0, 10**30, "A"), "lies outside"),
        (Span(2, 2, "A"), "holds no position"),
        (Span("0", 2, "A"), "not a whole number"),
        (Span(0, float("nan"), "A"), "not a whole number"),
        (Span(False, 2, "A"), "not a whole number"),
        (Span(0, 2, ""), "label ''"),
        (Span(0, 2, ["A"]), r"label \['A'\]"),
        ((0, 2, "A"), "longrnn.Span"),
    ],
)
def test_a_bad_span_is_named_with_its_document(span, message):
    with pytest.raises(LongRNNError, match=rf"document 2 \('b'\): .*{message}"):
        raw_of([Document("fine", []), Document("hello", [span], id="b")])


def test_ngrams_cross_chunks_but_not_documents_and_unseen_ones_are_unknown(monkeypatch):
    alphabet, _ = fit_alphabet(raw_of([Document("abcabc", []), Document("abcabcba", [])]), 3)

    def ids(*texts):
        return np.concatenate(list(alphabet.encode(raw_of([Document(text, []) for text in texts]))))

    whole = ids("abcabc", "abz", "ba")
    np.testing.assert_equal(whole, np.concatenate([ids("abcabc"), ids("abz"), ids("ba")]))
    assert (whole[2] == whole[5]).all() and whole[0, 1] != whole[3, 1]
    assert whole[8].tolist() == alphabet.unknown_ids.tolist()
    assert whole[10, 1] == alphabet.unknown_ids[1]  # "ba" was seen only once
    monkeypatch.setattr(alphabet_module, "CHUNK", 2)
    np.testing.assert_equal(ids("abcabc", "abz", "ba"), whole)


@pytest.mark.parametrize("seed", range(5))
def test_the_split_takes_whole_documents_and_never_a_labels_only_examples(seed):
    documents = [*toy_documents(60), *(Document("rare one", [Span(0, 4, f"R{n}")]) for n in range(20))]
    train, valid = split(raw_of(documents), 0.3, seed)
    assert sorted(contents(train) + contents(valid), key=str) == sorted(
        ((d.content, d.spans) for d in documents), key=str
    )
    assert 0.3 <= valid.positions / (train.positions + valid.positions) < 0.35
    assert (train.label_counts()[0] > 0).all()
    assert contents(valid) != contents(split(raw_of(documents), 0.3, seed + 1)[1])


def test_one_document_gives_up_its_end_without_cutting_a_span():
    train, valid = split(raw_of(Document("x" * 100, [Span(0, 5, "A"), Span(85, 93, "A"), Span(95, 99, "A")])), None, 0)
    assert contents(train) == [("x" * 93, [Span(0, 5, "A"), Span(85, 93, "A")])]
    assert contents(valid) == [("x" * 7, [Span(2, 6, "A")])]


def test_a_few_long_documents_give_up_ends_rather_than_a_half():
    train, valid = split(raw_of(toy_documents(2, 0, (4000, 4001))), None, 0)
    assert (train.documents, valid.documents) == (2, 2)
    assert valid.positions / (train.positions + valid.positions) == pytest.approx(0.1, abs=0.001)


def test_a_stored_dataset_comes_back_whole_or_not_at_all(tmp_path):
    dataset = Dataset.prepare(raw_of(toy_documents(30)), None, Config.of({"ngrams": 2}))
    corpus_cache.save(dataset, tmp_path / "corpus")
    loaded = corpus_cache.load(tmp_path / "corpus")
    for name in ("inputs", "targets", "offsets"):
        np.testing.assert_equal(getattr(loaded.valid, name).read(), getattr(dataset.valid, name).read())
    np.testing.assert_equal(loaded.valid.levels[0].read(), dataset.valid.levels[0].read())
    assert (loaded.counts, loaded.scheme) == (dataset.counts, dataset.scheme)
    (tmp_path / "corpus" / "train.inputs").write_bytes(b"damaged")
    assert corpus_cache.load(tmp_path / "corpus") is None


def labelled(*labels, **reading):
    return read_labelled(Document(np.zeros(len(labels)), target=list(labels)), Reading(**reading)).labels


def test_blanks_around_a_label_are_dropped():
    raw = read_labelled(Document("a b", [Span(0, 1, "PER"), Span(2, 3, " PER ")]), Reading())
    assert raw.labels == ["PER"] and raw.spans == 2


@pytest.mark.parametrize("labels", [("rest", "REST"), ("walk", "walk."), ("NA", "walk"), ("stage=NaN", "stage=1")])
def test_a_label_that_may_be_a_slip_is_learned_only_on_request(labels):
    with pytest.raises(longrnn.LongRNNError, match=f"'{labels[0]}'.*literal_labels"):
        labelled(*labels)
    assert labelled(*labels, literal_labels=True) == list(labels)


def test_letters_and_marks_of_punctuation_are_labels_of_their_own():
    assert len(labelled("a", "A", ".", ":", "..", "$,", "$.", "e:", "E:", "null")) == 10
    assert len(read_labelled(Document(["Will", "will"], target=["Will", "will"]), Reading()).labels) == 2


def test_a_korean_name_may_have_a_particle_joined_to_it():
    spans = [Span(0, 2, "PER"), Span(4, 6, "LOC")]
    record = Document("철수는 서울에서 만났다.", spans)
    assert read_labelled([record] * 20, Reading()).spans == 40
