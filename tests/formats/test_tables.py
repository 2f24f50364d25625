import numpy as np
import pytest

from longrnn import Document, LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_inputs, read_labelled
from longrnn.formats.table import delimited
from tests.formats.samples import CSV, npy
from tests.support import contents, read_files, write_files

VALUES = [[1.5, -2], [2.25, 1200], [3, 0.125], [4.5, 7]]
CLEAN = [(VALUES, [Span(0, 2, "on"), Span(3, 4, "off")])]


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace(",", "\t"),
        "sep=;\n" + CSV.replace(",", ";").replace(".", ",").replace("1200", "1.200,0"),
        "Readings, hall 3\n\nunits,metric\n,,,\n" + CSV.replace("\n", "\n,,,\n"),
        CSV.replace("when,x,y,label", " When , X,Y ,LABEL").replace("1200", '"1,200"').replace("-2", "\u22122"),
        CSV.replace("\n", ",\n").replace("label,", "label"),
        CSV.replace("\n", "\n9,")[:-2],
        ",".join(["", CSV.replace("\n", "\n9,")[:-2]]),
        CSV.replace("0.125,", "1.25e-1,NA"),
    ],
)
def test_tables_as_people_save_them_are_the_same_data(tmp_path, content):
    assert contents(read_files(tmp_path, {"a.csv": content})) == CLEAN


def test_columns_are_matched_by_name_and_runs_cross_blocks_but_not_documents(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CELLS_IN_A_BLOCK", 8)
    files = {"a.txt": "run,x,y,k\na,1,2,1\na,3,4,1.0\na,5,6,1\nb,7,8,1\n", "b.txt": "k,y,x,run\n0,2,1,a\n"}
    assert contents(read_files(tmp_path, files, label_column="k", document_column="run")) == [
        ([[1, 2], [3, 4], [5, 6]], [Span(0, 3, "1")]),
        ([[7, 8]], [Span(0, 1, "1")]),
        ([[1, 2]], [Span(0, 1, "0")]),
    ]


def test_arrays_in_any_layout_and_documents_are_the_same_data(tmp_path):
    table = np.c_[VALUES, [1, 1, np.nan, 0]]
    expected = [(VALUES, [Span(0, 2, "1"), Span(3, 4, "0")])]
    for array in (table, np.asfortranarray(table), table.astype(">f4"), np.rec.fromarrays(table.T)):
        assert contents(read_files(tmp_path, {"a.npy": npy(array)}, label_column=-1)) == expected
    headless = "1.5,-2,1\n2.25,1200,1\n3,0.125,\n4.5,7,0\n"
    assert contents(read_files(tmp_path, {"a.csv": headless}, label_column=2)) == expected
    assert contents(read_labelled(Document(VALUES, target=[1, 1, None, 0]), Reading())) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("2.25", ""), "line 3: the column 'x' has no value"),
        (CSV.replace("2.25", "inf"), "line 3: the column 'x' has 'inf'"),
        (CSV.replace("2.25", "2,25"), "line 3: .*has 5 cells"),
        (CSV.replace("2.25", '"2,25"'), "both '1.5' and '2,25'"),
        ('x,label\n"1,200",a\n3,b\n', "'1,200' could be a fraction or over a thousand"),
        (CSV.replace("label", "lable"), "no column 'label'. It has 'lable'.*label_column"),
        (CSV.replace("y", "x"), "2 columns named 'x'"),
        (CSV + "Total,11.25,1205.125,\n", "line 6: 'Total' marks a summary"),
        ("document,x,label\na,1,p\nb,2,p\na,3,p\n", "line 4: the document 'a' goes on after another"),
        ("x,label\n" + "".join(f"1,{n}.5\n" for n in range(5000)), "4,096 labels.*a measurement"),
        (npy(np.array([[1, np.nan, 1]]))[:-1], "cut short"),
        (npy(np.array([{}])), "without Python objects"),
    ],
    ids=range(12),
)
def test_what_could_be_misread_is_refused(tmp_path, content, message):
    with pytest.raises(LongRNNError, match=message):
        read_files(tmp_path, {"a.csv" if isinstance(content, str) else "a.npy": content})


def test_unnamed_row_numbers_and_a_closing_delimiter_together_shift_no_column(tmp_path):
    raw = read_files(tmp_path, {"a.csv": "x,y,label,\n1,0.5,7,0,\n2,1.5,8,1,\n"})
    assert (raw.features, raw.content.read().tolist(), raw.labels) == (
        ["x", "y"],
        [[0.5, 7], [1.5, 8]],
        ["0", "1"],
    )


@pytest.mark.parametrize(
    ("rows", "values", "taken"),
    [
        ('"1",0.5,7,\n"2",1.5,8,\n\n', [[0.5, 7], [1.5, 8]], "row names"),
        ("1,0.5,7,\n2,1.5,8,\n", [[1, 0.5], [2, 1.5]], "the column 'x'"),
    ],
)
def test_row_names_before_an_empty_column_are_told_from_a_closing_delimiter(tmp_path, caplog, rows, values, taken):
    files = write_files(tmp_path, {"a.csv": '"x","y","label"\n' + rows})
    assert read_inputs(files, Reading()).content.read().tolist() == values
    assert f"The first is taken as {taken}" in caplog.text
