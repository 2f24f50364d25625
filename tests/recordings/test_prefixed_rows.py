"""A column of tags such as B-EVENT holds whole events, and one of labels that only look so does not."""

import numpy as np
import pytest

from longrnn import Document, Span
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from tests.support import contents, read_files


def table(tags):
    return {"a.csv": "level,label\n" + "".join(f"0.{row},{tag.strip('_')}\n" for row, tag in enumerate(tags.split()))}


@pytest.mark.parametrize(
    "tags",
    [
        "O B-EVENT I-EVENT I-EVENT B-EVENT B-EVENT I-EVENT _ _ O I-CALL I-CALL _",
        "O B-EVENT I-EVENT E-EVENT S-EVENT B-EVENT E-EVENT _ _ O B-CALL E-CALL _",
    ],
)
def test_rows_with_prefixed_tags_are_whole_events(tmp_path, tags):
    raw = read_files(tmp_path, table(tags))
    events = [Span(1, 4, "EVENT"), Span(4, 5, "EVENT"), Span(5, 7, "EVENT"), Span(10, 12, "CALL")]
    assert (raw.scheme, contents(raw)[0][1]) == ("bioes", events)
    assert raw.unlabelled_ranges.read().tolist() == [[7, 9], [12, 13]]
    assert read_labelled(tmp_path / "a.csv", Reading(), "bioes").identity() == raw.identity()
    assert "B-EVENT" in read_labelled(tmp_path / "a.csv", Reading(), "rows").labels  # for a model that learned them so


def test_an_event_ends_with_its_document():
    documents = [Document(np.zeros((2, 1)), target=tags) for tags in (["B-X", "I-X"], ["I-X", "O"])]
    found = contents(read_labelled(documents, Reading()))
    assert [spans for _, spans in found] == [[Span(0, 2, "X")], [Span(0, 1, "X")]]


@pytest.mark.parametrize("tags", ["B-cell I-cell T-cell", "l_hand s_hand l_hand"])
def test_labels_that_only_look_prefixed_stay_labels(tmp_path, tags):
    assert read_files(tmp_path, table(tags)).scheme == "rows"
