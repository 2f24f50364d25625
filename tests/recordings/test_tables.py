"""Tables as people save them, and the roles of their columns."""

import csv

import numpy as np
import pytest

from longrnn import Document, LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files import batches
from longrnn.recordings.tables import parquet
from tests.recordings.support import npy, write_parquet
from tests.support import contents, read_files, write_files

CSV = "when,x,y,label\nmon,1.5,-2,on\ntue,2.25,1200,on\nwed,3,0.125,\nthu,4.5,7,off\n"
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
        CSV.replace("0.125,", "1.25e-1,NA").replace("when,x,y,label", '"when","x","y","label"'),
        CSV.replace("0.125,", "0.125,#N/A"),
    ],
)
def test_tables_as_people_save_them_are_the_same_data(tmp_path, content):
    assert contents(read_files(tmp_path, {"a.csv": content})) == CLEAN


def test_columns_are_matched_by_name_and_runs_cross_blocks_but_not_documents(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 8 * batches.OBJECT_BYTES)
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
        (CSV.replace("2.25", "high"), "line 3: the column 'x' has 'high'"),
        ("x,y,label\n(1.5),1,a\n2.5-,2,b\n", r"line 2: the column 'x' has '\(1.5\)'"),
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
    ids=range(13),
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
    ("rows", "values"),
    [
        ('"1",0.5,7,\n"2",1.5,8,\n\n', [[0.5, 7], [1.5, 8]]),
        ("1,0.5,7,\n2,1.5,8,\n", [[1, 0.5], [2, 1.5]]),
        ('"1","0.5","a",\n"2","1.5","b",\n', [[1, 0.5], [2, 1.5]]),
    ],
)
def test_row_names_before_an_empty_column_are_told_from_a_closing_delimiter(tmp_path, rows, values):
    files = write_files(tmp_path, {"a.csv": '"x","y","label"\n' + rows})
    assert read_inputs(files, Reading()).content.read().tolist() == values


@pytest.mark.parametrize("word", ["null", "Na"])
def test_a_word_for_nothing_is_a_label_like_any_other(tmp_path, word):
    expected = [([[1], [2], [3]], [Span(0, 2, word), Span(2, 3, "jog")])]
    assert contents(read_files(tmp_path, {"a.csv": f"x,label\n1,{word}\n2,{word}\n3,jog\n"})) == expected
    assert contents(read_labelled(Document([1, 2, 3], target=[word, word, "jog"]), Reading())) == expected


def test_among_labels_that_are_numbers_it_is_no_label(tmp_path):
    raw = read_files(tmp_path, {"a.csv": "x,label\n1,0\n2,NA\n3,1\n4,1\n"})
    assert contents(raw)[0][1] == [Span(0, 1, "0"), Span(2, 4, "1")]


def test_gaps_are_read_in_any_spelling_even_where_a_column_begins_with_a_thousand(tmp_path):
    rows = "1.5,,a\n" * 1200 + "NaN,2,a\nNA,3,b\n,null,b\n"
    raw = read_files(tmp_path, {"a.csv": "x,y,label\n" + rows})
    assert raw.features == ["x", "y"]
    np.testing.assert_equal(raw.content.read(1199), [[1.5, np.nan], [np.nan, 2], [np.nan, 3], [np.nan, np.nan]])


@pytest.mark.parametrize("whole_rows", [0, 1500])
def test_a_decimal_comma_is_one_wherever_it_first_stands(tmp_path, whole_rows):
    raw = read_files(tmp_path, {"a.csv": "x;label\n" + "7;a\n" * whole_rows + "12,345;b\n8;b\n"})
    assert raw.content.read(whole_rows).tolist() == [[12.345], [8]]


def test_flags_settle_what_a_table_leaves_in_doubt(tmp_path):
    doubtful = {"a.csv": 'x,label\n"1,200",a\n3,b\n'}
    assert read_files(tmp_path, doubtful, decimal=",").content.read().tolist() == [[1.2], [3]]
    assert read_files(tmp_path, doubtful, decimal=".").content.read().tolist() == [[1200], [3]]
    numbered = read_files(
        tmp_path, {"a.txt": "10:20:30\n1:2:0\n3:4:1\n"}, delimiter=":", header=True, label_column="30"
    )
    assert (numbered.features, numbered.positions) == (["10", "20"], 2)


def rows_with(name, cell):
    """Three hundred rows, whose label changes with every tenth."""
    return f"{name},x,label\n" + "".join(f"{cell(n)},{n * 7 % 5},{'ab'[n // 10 % 2]}\n" for n in range(300))


@pytest.mark.parametrize(
    ("name", "cell", "documents", "rate"),
    [
        ("doc", lambda n: n // 100, 3, None),
        ("Subject ID", lambda n: f"s{n // 150}", 2, None),
        ("id", lambda n: n, 1, None),
        ("time_ms", lambda n: 4 * n, 1, 250),
        ("date", lambda n: 45000 + n / 8, 1, None),
    ],
)
def test_a_column_whose_name_and_values_show_its_role_is_no_feature(tmp_path, caplog, name, cell, documents, rate):
    raw = read_files(tmp_path, {"a.csv": rows_with(name, cell)})
    assert (raw.features, raw.documents, raw.rate, caplog.text) == (["x"], documents, rate, "")


@pytest.mark.parametrize("batch_bytes", [500, 1 << 21])
@pytest.mark.parametrize(
    ("cell", "message", "setting"),
    [
        (lambda n: 45000 + n / 8, "only rises", "time_column"),
        (lambda n: 1_700_000_000 + n // 4, "only rises", "time_column"),
        (lambda n: (7, 3, 12)[n // 100], "only numbers groups", "document_column"),
        (lambda n: (0.5, 9)[n // 10 % 2], "only repeats the label", None),
    ],
)
def test_another_column_that_counts_groups_or_repeats_the_label_needs_a_flag(
    tmp_path, monkeypatch, cell, message, setting, batch_bytes
):
    monkeypatch.setattr(batches, "BATCH_BYTES", batch_bytes)
    table = np.loadtxt(rows_with("y", cell).replace(",a", ",0").replace(",b", ",1").splitlines()[1:], delimiter=",")
    files = {"a.npy": npy(np.rec.fromarrays(table.T, names="y,x,label"))}
    with pytest.raises(LongRNNError, match=f"'y' {message}.*{setting or ''}.*feature_columns"):
        read_files(tmp_path, files)
    assert read_files(tmp_path, files, feature_columns=["y", "x"]).features == ["y", "x"]
    if setting:
        assert read_files(tmp_path, files, **{setting: "y"}).features == ["x"]


@pytest.mark.parametrize(
    "cell",
    [lambda n: 7, lambda n: int(n > 99), lambda n: n // 50 % 3, lambda n: n // 100 / 4, lambda n: (n + 1) // 10 % 2],
    ids=["constant", "switched once", "recurring", "fractions", "nearly the label"],
)
def test_a_slow_or_a_telling_sensor_is_a_feature(tmp_path, cell):
    assert read_files(tmp_path, {"a.csv": rows_with("y", cell)}).features == ["y", "x"]


@pytest.mark.parametrize("cell", [lambda n: n / 8, lambda n: 100 - n // 80, lambda n: (0.5, 9)[n // 10 % 2]])
def test_a_doubt_that_another_table_dispels_is_no_reason_to_refuse(tmp_path, cell):
    files = {"a.csv": rows_with("y", cell), "b.csv": rows_with("y", lambda n: n % 7)}
    assert read_files(tmp_path, files).features == ["y", "x"]
    with pytest.raises(LongRNNError, match="the column 'y' only"):
        read_files(tmp_path, files | {"b.csv": files["a.csv"]})


def test_two_columns_that_could_name_documents_need_a_flag(tmp_path):
    files = {"a.csv": rows_with("subject,night", lambda n: f"s{n // 150},n{n // 50}")}
    with pytest.raises(LongRNNError, match=r"any of \['subject', 'night'\].*document_column"):
        read_files(tmp_path, files)
    assert read_files(tmp_path, files, document_column="night").documents == 6
    assert read_files(tmp_path, files, feature_columns=["x"]).documents == 2  # as when a model is used


@pytest.mark.parametrize("pair", [("busy", "BUSY"), ("busy", "busy.")])
def test_labels_that_are_nearly_the_same_are_refused(tmp_path, pair):
    with pytest.raises(LongRNNError, match="'{}' and '{}' mean the same".format(*pair)):
        read_files(tmp_path, {"a.csv": "x,label\n1,{}\n5,{}\n2,idle\n".format(*pair)})


def test_a_label_and_a_name_are_the_same_in_any_unicode_form(tmp_path):
    assert read_files(tmp_path, {"a.csv": "x,label\n1,caf\u00e9\n5,cafe\u0301\n"}).labels == ["caf\u00e9"]
    labels = write_files(tmp_path, {"b.csv": "file,start,end,label\ncaf\u00e9,0,1,on\n"})
    assert read_files(tmp_path, {"cafe\u0301.csv": "x\n1\n5\n"}, labels=labels).labels == ["on", "none"]


def test_rows_that_only_resemble_a_header_or_a_summary_are_kept(tmp_path):
    headless = read_files(tmp_path, {"a.csv": "1.5,2,\n2.5,3,on\n3.5,4,on\n"}, label_column=2)
    assert contents(headless) == [([[1.5, 2], [2.5, 3], [3.5, 4]], [Span(1, 3, "on")])]
    notes = "note,x,label\n" + "part,1,a\ntotal,2,b\n" * 600
    assert read_files(tmp_path, {"a.csv": notes}).positions == 1200
    assert read_files(tmp_path, {"a.csv": "'+X,label\n1,a\n2,b\n"}, feature_columns=["+X"]).features == ["+X"]


@pytest.mark.filterwarnings("ignore:Stored array")
@pytest.mark.parametrize("names", [["temp\u00e9rature", "\u6e29\u5ea6"], [f"channel_{n}" for n in range(500)]], ids=len)
def test_the_fields_of_an_array_may_have_any_names_and_be_many(tmp_path, names):
    records = np.zeros(3, [*((name, "f4") for name in names), ("label", "i4")])
    assert read_files(tmp_path, {"a.npy": npy(records)}).features == names


@pytest.mark.parametrize("parts", [1, 3], ids=["one line", "several lines"])
def test_a_cell_may_be_as_long_as_a_row_whatever_the_limit_of_the_host(tmp_path, monkeypatch, parts):
    usual = csv.field_size_limit(10)
    monkeypatch.setattr(csv, "field_size_limit", None)  # so that not even a brief change passes
    try:
        note = "\n".join(["n" * (900_000 // parts)] * parts)
        files = write_files(tmp_path, {"a.csv": f'x,note\n1.5,"{note}"\n2.5,short\n'})
        raw = read_inputs(files, Reading.of(feature_columns=["x"]))
    finally:
        monkeypatch.undo()
        assert csv.field_size_limit(usual) == 10
    assert [cell for block in raw.cells for cell in block["note"]] == [note, "short"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,label\n1,a\n2,"b\n' + "3,c\n" * 300_000, "line 3: the row has over 1,048,576 characters.*quotation mark"),
        ('x,label\n1,a\n2,"b\n3,c\n', "line 3: a cell goes on from here to the end of the file.*quotation mark"),
        (("1," * 20_000 + "a\n") * 3, "20,001 columns, and the limit is 16,384"),
        (npy(np.zeros(1, [("x", "f4"), ("label", "U2000000")])), "8,000,004 bytes, and the limit is 4,194,304"),
    ],
    ids=range(4),
)
def test_a_row_that_is_too_large_is_refused_with_the_limit(tmp_path, content, message):
    with pytest.raises(LongRNNError, match=message):
        read_files(tmp_path, {"a.csv" if isinstance(content, str) else "a.npy": content})


def test_a_parquet_file_is_the_same_if_its_columns_are_read_a_few_at_a_time(tmp_path, monkeypatch):
    pytest.importorskip("pyarrow")
    values = np.random.default_rng(0).random((400, 7))
    table = {f"x{number}": column for number, column in enumerate(values.T)}
    path = write_parquet(tmp_path / "a.parquet", table | {"document": ["a"] * 399 + ["b"], "label": ["p", "q"] * 200})
    whole = contents(read_labelled(path, Reading()))
    assert [len(spans) for _, spans in whole] == [399, 1] and whole[0][0] == values[:399].tolist()
    monkeypatch.setattr(parquet, "_OPEN_BYTES", 40_000)
    monkeypatch.setattr(batches, "BATCH_BYTES", 10_000)
    assert contents(read_labelled(path, Reading())) == whole
