"""Word vectors make a tagger read words only if they have the words of its text."""

import pytest

from longrnn import Document, Span
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from longrnn.tasks.defaults import resolve

WORDS = ["ada", "met", "bob", "."]
LETTERS = [chr(code) for code in (*range(ord("a"), ord("z") + 1), *range(0x4E00, 0x4E00 + 1200))]


@pytest.mark.parametrize(
    ("text", "entries", "unit"),
    [
        ("Ada\nmet\nBob\n.", WORDS, "word"),
        ("Ada\tmet\tBob.", WORDS, "word"),
        ("Ada", WORDS, "word"),
        ("Ada met Bob .", LETTERS + WORDS, "word"),
        ("Ada met Bob .", [*LETTERS, "</s>"], "char"),
        ("\u4e00\u4e01\u4e02\u4e03\u4e04 Bob", ["\u4e00\u4e01", *WORDS, *LETTERS], "char"),
        ("ACGTACGGTCA" * 9, ["acg", "cgt", "a"], "char"),
    ],
)
def test_vectors_choose_words_if_they_have_those_of_the_text(tmp_path, text, entries, unit):
    vectors = tmp_path / "a.vec"
    vectors.write_text("".join(f"{entry} 0.5 0.25\n" for entry in entries), encoding="utf-8")
    raw = read_labelled([Document(text, [Span(0, 3, "PER")])] * 3, Reading())
    assert resolve({"vectors": str(vectors)}, None, raw).data.unit == unit
