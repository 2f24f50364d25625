"""Tables and dicts are read as their files would be, and results come back as a table."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import longrnn
from longrnn import LongRNNError
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from longrnn.files.in_memory import as_files
from longrnn.tasks.classify import reading
from tests.stored import FIXTURES, load
from tests.support import toy_documents, write_jsonl

DOCUMENTS = toy_documents(9)
RECORDS = [
    {
        "id": each.id,
        "text": each.content,
        "spans": [{"start": s.start, "end": s.end, "label": s.label} for s in each.spans],
    }
    for each in DOCUMENTS
]


class Dataset:
    """What is used of Hugging Face's."""

    class features:
        info = '{"info": {"features": {"label": {"names": ["neg", "pos"], "_type": "ClassLabel"}}}}'
        arrow_schema = pa.schema([], {"huggingface": info})

    def __init__(self, records):
        self._table = pa.Table.from_pylist(records)

    def with_format(self, name):
        return self

    def iter(self, size):
        return iter([self._table[:1], self._table[1:]])


KINDS = {
    "pandas": lambda records: pd.DataFrame(records, index=np.arange(len(records))[::-1] ** 2),
    "polars": lambda records: pl.DataFrame(records).with_columns(pl.col("^night$").cast(pl.Categorical)),
    "arrow": pa.Table.from_pylist,
    "dataset": Dataset,
    "dicts": iter,
}


def identity(data):
    with as_files(data) as sources:
        return read_labelled(sources, Reading()).identity()


@pytest.mark.parametrize("kind", KINDS)
def test_spans_and_tokens_are_those_of_the_file(kind, tmp_path):
    assert identity(KINDS[kind](RECORDS)) == identity(write_jsonl(tmp_path / "a.jsonl", DOCUMENTS))
    tokens = [{"tokens": ["Ada", "ran"], "tags": ["B-PER", "O"]}] * 2
    assert identity(KINDS[kind](tokens)) == identity([longrnn.Document(["Ada", "ran"], target=["B-PER", "O"])] * 2)


@pytest.mark.parametrize("kind", KINDS)
def test_labels_of_texts_have_their_gaps_and_their_names(kind):
    with as_files(
        KINDS[kind]([{"text": "a", "label": 1}, {"text": "b", "label": None}, {"text": "c", "label": 0}])
    ) as files:
        data = reading.read(files, Reading())
    assert data.labels == (["pos", "neg"] if kind == "dataset" else [1, 0]) and data.inputs.documents == 2


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("dicts", "dataset")])
def test_rows_of_numbers_are_those_of_the_file(kind, tmp_path):
    rows = [{"night": f"n{n // 8}", "x": n * 7 % 5 / 2, "label": "ab"[n // 3 % 2]} for n in range(24)]
    pd.DataFrame(rows).to_csv(tmp_path / "a.csv")
    assert identity(KINDS[kind](rows)) == identity(tmp_path / "a.csv")


def test_mistakes_name_the_table_or_the_item():
    mistakes = {
        r"^the dicts, line 2: span 0-9 ends after": [RECORDS[0], {"text": "a", "spans": [[0, 9, "X"]]}],
        "Item 2 of the data is 3, and the first is a dict": [RECORDS[0], 3],
        "^the table has no column 'label'": pd.DataFrame({"x": [1.5]}),
        r"The data has the parts \['train'\]": {"train": Dataset(RECORDS)},
    }
    for message, data in mistakes.items():
        with pytest.raises(LongRNNError, match=message):
            longrnn.plan(data)


def test_a_model_scores_tables_and_gives_its_results_as_one(model):
    frame = pd.DataFrame(RECORDS)
    assert model.evaluate(frame) == model.evaluate(DOCUMENTS)
    found = model.tag_table(frame).to_pylist()
    assert [row["id"] for row in found] == list(frame["id"])
    assert [[span["end"] for span in row["spans"]] for row in found] == [
        [s.end for s in model.tag(d)] for d in DOCUMENTS
    ]
    of_rows = load("v1-rows")
    table = pd.read_csv(FIXTURES / "v1-rows/data.csv")
    labels = of_rows.tag_table(table).to_pandas()["label"]
    assert (labels == table["label"]).mean() == pytest.approx(of_rows.evaluate(table)["accuracy"])
    assert {"start", "end", "label"} <= {*of_rows.tag_table(table, intervals=True).column_names}
    assert load("v3-classify").tag_table([{"text": "the film"}]).column_names == ["id", "label", "score", "text"]
