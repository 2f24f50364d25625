"""N-grams are counted only for the texts whose defaults follow from them."""

import pytest

from longrnn import Document, Span
from longrnn.fitting import Job
from longrnn.tasks import text_defaults
from tests.support import write_files

WORDS = Document("abcd" * 50, [Span(at, at + 2, "W") for at in range(0, 200, 2)])
NAMES = Document("we met Ada there " * 9, [Span(at + 7, at + 10, "PER") for at in range(0, 153, 17)])


@pytest.mark.parametrize(("kind", "ngrams"), [("small", 4), ("large", 1), ("phrases", 2), ("words", 1), ("genome", 3)])
def test_only_a_small_text_without_phrases_has_its_ngrams_counted(tmp_path, monkeypatch, kind, ngrams):
    counted, count = [], text_defaults.Ngrams.of
    monkeypatch.setattr(text_defaults.Ngrams, "of", lambda data: counted.append(data) or count(data))
    monkeypatch.setattr(text_defaults, "_PLENTY", 200 if kind == "large" else 1000)
    genome = write_files(tmp_path, {"a.fa": ">a\n" + "ACGT" * 50, "a.bed": "a\t4\t100\n"})
    job = Job({"unit": "word"} if kind == "words" else {})
    job.read({"phrases": NAMES, "genome": genome}.get(kind, WORDS), None, {})
    assert (len(counted), job.config.model.ngrams) == (kind == "small", ngrams)
