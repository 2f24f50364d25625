import numpy as np
import pytest

from longrnn import Document, Span
from longrnn.config import Reading
from longrnn.data.raw.excerpt import excerpt_of
from longrnn.data.read import read_labelled
from tests.support import TINY, flags, write_jsonl


@pytest.mark.parametrize(
    ("document", "shown"),
    [
        (Document("Ada met Bob.", [Span(0, 3, "PER"), Span(8, 11, "PER")]), "[Ada|PER] met [Bob|PER]."),
        (Document("king of Rome", [Span(8, 12, "LOC"), Span(0, 12, "PER")]), "[king of [Rome|LOC]|PER]"),
        (Document("a" * 99 + "b" * 99, [Span(99, 198, "B")]), f"…{'a' * 30}[{'b' * 50}…|B]"),
        (Document(np.array([[0, 0], [1.5, np.nan]]), [Span(1, 2, "on")]), "0 1.5, 1 missing -> on"),
    ],
)
def test_an_excerpt_shows_the_first_span_in_its_place(document, shown):
    blank = Document(document.content[:1], [])
    assert excerpt_of(read_labelled([blank, document], Reading.of(overlaps="keep"))) == shown


def test_a_plan_shows_the_excerpt_as_text(cli, tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", [Document("\x1b[red]Ada\n", [Span(6, 9, "PER")])])
    assert "Read as: \\x1b[red][Ada|PER]\\n\n" in cli("plan", data, *flags(TINY)).out
