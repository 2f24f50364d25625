"""Text as words: where they are, what becomes of spans, and their ids."""

import numpy as np
import pytest

from longrnn import Document, Span
from longrnn.config import Config, Reading
from longrnn.data.read import read_inputs, read_labelled
from longrnn.system.team import ALONE
from longrnn.text.words import corpus as word_corpus
from longrnn.text.words.corpus import WordCorpus
from longrnn.text.words.encoder import COLUMNS, Words
from longrnn.text.words.splitting import words_in
from tests.support import toy_documents


def split(text, known=(), size=10**6, **options):
    chunks = [text[at : at + size] for at in range(0, len(text), size)]
    return [text[start:end] for start, end in words_in(chunks, known, **options)]


def words_of(*documents, **options):
    read = read_inputs if documents[0].spans is None and documents[0].target is None else read_labelled
    return WordCorpus.of(read(documents, Reading.of(overlaps="keep")), **options)


def spans_of(words):
    return sorted((start, end, words.labels[label]) for level in words.levels for start, end, label, _ in level.read())


def fitted(text, base=None, **settings):
    return Words.fit(words_of(Document(text)), Config.of(settings), base, ALONE)[0]


def ids_of(encoder, text):
    return np.concatenate(list(encoder.encode(words_of(Document(text)))))


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" Ada (36)\u00a0paid 1,200.50.\n", "Ada ( 36 ) paid 1,200.50 ."),
        ("I don't. CAN\u2019T", "I do n't . CA N\u2019T"),
        ("हिन्दी cafe\u0301s", "हिन्दी cafe\u0301s"),
        ("我用JAX。😀😀", "我 用 JAX 。 😀 😀"),
        ("a" * 1500, f"{'a' * 1000} {'a' * 500}"),
    ],
)
def test_words_do_not_depend_on_the_chunks(text, words, size):
    assert split(text, size=size) == words.split(" ")


def test_known_words_are_joined_again():
    text = "Mr. O'Hara's (e-mail), l'eau"
    assert split(text, {"mr.", "'s", "e-mail", "l'"}) == [
        "Mr.",
        "O",
        "'",
        "Hara",
        "'s",
        "(",
        "e-mail",
        ")",
        ",",
        "l'",
        "eau",
    ]


def test_given_words_are_kept_and_other_documents_are_split():
    words = words_of(Document("a-b"), Document(["New York", "a-b"]), Document(" \n"), Document("c\n d e"))
    begins_line, spelled = words.spelled(0, words.positions)
    assert [word.split() for word in spelled] == [["a"], ["-"], ["b"], ["New", "York"], ["a-b"], ["c"], ["d"], ["e"]]
    assert np.flatnonzero(begins_line).tolist() == [0, 3, 5, 6]
    assert words.offsets.read().tolist() == [0, 3, 5, 5, 8]


def test_a_long_word_keeps_both_its_ends():
    assert words_of(Document("A" + "b" * 50 + "C")).spelled(0, 1)[1] == ["A" + "b" * 22 + "C"]


def test_spans_come_back_with_their_offsets_however_the_words_are_batched(monkeypatch):
    documents = toy_documents(30, words=(1, 40))
    whole = words_of(*documents)
    monkeypatch.setattr(word_corpus, "_WORDS_AT_ONCE", 5)
    monkeypatch.setattr(word_corpus, "CHUNK", 9)
    words = words_of(*documents)
    np.testing.assert_array_equal(words.content.read(), whole.content.read())
    np.testing.assert_array_equal(words.in_code_points(words.levels[0].read()), words.text.levels[0].read())
    assert words.widened == words.lost == 0


def test_a_span_inside_a_word_is_widened_to_train_and_is_a_miss_to_score():
    spans = [Span(0, 3, "A"), Span(4, 6, "A"), Span(6, 8, "B"), Span(8, 9, "B"), Span(9, 12, "B")]
    document = Document("Ada Bobs ran", spans)
    words = words_of(document)
    assert (spans_of(words), words.widened, words.lost) == ([(0, 1, "A"), (1, 2, "A"), (2, 3, "B")], 1, 2)
    assert spans_of(words_of(document, for_scoring=True))[1] == (1, 2, "A (inside a word)")


def test_nested_spans_and_unlabelled_words_are_kept():
    nested = Document("the king of Spain", [Span(0, 17, "PER"), Span(12, 17, "LOC")])
    assert spans_of(words_of(nested)) == [(0, 4, "PER"), (3, 4, "LOC")]
    partial = words_of(Document(["a", "bb", "c", "d"], target=["X", None, None, "Y"]))
    unlabelled = [word for start, stop in partial.unlabelled_ranges.read() for word in range(start, stop)]
    assert unlabelled == [1, 2]


def test_an_unseen_word_has_the_ids_of_its_spelling():
    encoder = fitted("Walking Talking walked")
    seen, unseen = ids_of(encoder, "Talking Barking")
    shared = [name for name, one, other in zip(COLUMNS, seen, unseen, strict=True) if one == other >= len(COLUMNS)]
    assert (unseen[0], shared) == (0, ["shape", "last1", "last2", "last3", "last4"])
    assert encoder.shown(np.stack([seen, unseen])) == ["talking", "…ing"]
    assert [encoder.count_unknown(ids_of(encoder, text)) for text in ("Barking", "я")] == [0, 1]


def test_a_stored_encoder_and_a_grown_one_keep_the_ids():
    first = fitted("one two two")
    grown = fitted("two three three", first)
    assert grown.spec.keys[: first.spec.id_count] == first.spec.keys
    assert Words.restore(*grown.describe()).spec.keys == grown.spec.keys


def test_a_word_that_only_the_vectors_have_borrows_its_nearest_neighbours_id(tmp_path):
    (path := tmp_path / "v.txt").write_text("cat 1 0 0\nRan 0 1 0\nKitten 9 1 0\nwalked 1 5 0\nseven 0 0 1\n")
    encoder = Words.restore(*fitted("cat ran", vectors=path).describe())
    cat, ran, *others = ids_of(encoder, "cat ran kitten WALKED seven")[:, 0]
    assert others == [cat, ran, 0]
