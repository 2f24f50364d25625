"""A label a document, in every form that users give it, up to the encoded corpus."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from longrnn import Document, LongRNNError, Span, fitting
from longrnn.config import Reading
from longrnn.data.encoders import forms
from longrnn.tasks.choice import sampled
from longrnn.tasks.classify import reading
from longrnn.tasks.classify.holdout import held_out
from longrnn.tasks.classify.labels import shown
from tests.support import contents, write_files

REVIEWS = [('"Great", I said;\nand it was', "pos"), ("dull, dull", "neg"), ("café\tau lait", "pos")]


def prepared(data, valid=None, **given):
    """The settings and the dataset of a run, without JAX."""
    data, sample = sampled(data)
    job = fitting.Job(given, data, sample)
    raw = job.read(data, valid, {})
    return job.config, raw.train, job.prepare(raw)


def pairs(labelled):
    return [(content, shown(labelled.labels[n])) for (content, _), n in zip(contents(labelled.inputs), labelled.which)]  # noqa: B905


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def labelled_so(*labels):
    return [Document(f"text {number}", label=label) for number, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a.jsonl", lines(*({"text": text, "label": label} for text, label in REVIEWS)), {}),
        ("a.json", json.dumps([{"label": label, "text": text} for text, label in REVIEWS], indent=1), {}),
        ("a.jsonl", lines(*({"body": t, "y": y} for t, y in REVIEWS)), {"text_column": "body", "label_column": "y"}),
        ("a.csv", table([("text", "label"), *REVIEWS]), {}),
        ("a.CSV", "\ufeffMy reviews\n\n" + table([(" Text", "LABEL "), (), *REVIEWS, ("", "")], delimiter=";"), {}),
        ("a.tsv", table([("label", "text"), *(pair[::-1] for pair in REVIEWS)], delimiter="\t"), {}),
        ("a.txt", table([("Review", "n", "label"), *((t, 1, y) for t, y in REVIEWS)]), {"text_column": "review"}),
    ],
)
def test_every_file_of_reviews_gives_the_same_documents(name, content, settings, tmp_path):
    config, raw, data = prepared(write_files(tmp_path, {name: content}), **settings)
    assert (config.data.task, pairs(raw), data.scheme.classes) == ("classify", REVIEWS, ["neg", "pos"])


def test_parquet_gives_its_classes_their_names_and_leaves_out_what_has_none(tmp_path):
    about = {"info": {"features": {"label": {"names": ["neg", "pos"], "_type": "ClassLabel"}}}}
    columns = {"text": [*(text for text, _ in REVIEWS), "unseen"], "label": [1, 0, 1, -1]}
    pq.write_table(pa.table(columns, metadata={"huggingface": json.dumps(about)}), tmp_path / "a.parquet")
    assert pairs(prepared(tmp_path / "a.parquet")[1]) == REVIEWS


def test_quotes_in_a_plain_table_with_tabs_are_text_and_a_broken_row_is_refused(tmp_path):
    files = {"a.tsv": 'text\tlabel\n"so good\tpos\nso bad"\tneg\n', "b.csv": "text,label\nfine, really,pos\n"}
    bare, broken = write_files(tmp_path, files)
    assert pairs(prepared(bare)[1]) == [('"so good', "pos"), ('so bad"', "neg")]
    with pytest.raises(LongRNNError, match=r"b\.csv, line 2: .* has 3 cells, and the header has 2"):
        prepared(broken)
    with pytest.raises(LongRNNError, match=r"has no column 'review'\. It begins 'text,label'"):
        prepared(broken, text_column="review")


def test_folders_are_classes_unless_they_are_parts_of_a_data_set(tmp_path, caplog):
    for folder in ("all/train/pos", "all/train/neg", "all/test/pos", "parts/train", "parts/test"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "1.txt").write_text(folder)
    (tmp_path / "all/train/README").write_text("About this set")
    config, raw, _ = prepared(tmp_path / "all/train")
    assert (config.data.task, pairs(raw)) == ("classify", [("all/train/neg", "neg"), ("all/train/pos", "pos")])
    assert "Unlabelled documents left out: 1" in caplog.text
    with pytest.raises(LongRNNError, match="To model plain text"):
        prepared(tmp_path / "all")
    for folder, settings in (("all", {"task": "classify"}), ("parts", {})):
        with pytest.raises(LongRNNError, match="its folder 'test' is a part of a data set, not a class"):
            prepared(tmp_path / folder, **settings)


@pytest.mark.parametrize(
    ("cells", "task", "labels"),
    [
        (["1", "0.0", "", "1"], "classify", [1, 0, 1]),
        (["1", "other"], "classify", ["1", "other"]),
        (["007", "010"], "classify", ["007", "010"]),
        (["TRUE", "false"], "classify", [True, False]),
        (['["b", "a"]', "[]", "['a']", "#N/A"], "classify", [["a", "b"], [], ["a"]]),
        (["0,5", "2", "-1,25"], "regress", [0.5, 2, -1.25]),
    ],
)
def test_cells_are_read_as_what_they_all_spell(cells, task, labels, tmp_path):
    config, raw, _ = prepared(write_files(tmp_path, {"a.csv": table([("text", "label"), *enumerate(cells)])}))
    assert (config.data.task, [label for _, label in pairs(raw)]) == (task, labels)


@pytest.mark.parametrize("numbers", [["0.2", "1.5", "2.9", "4", "5.6"], ["0,2", "1,5", "2,9", "4", "5,6"], range(30)])
def test_a_stray_text_among_measurements_does_not_make_them_classes(numbers, tmp_path):
    files = write_files(tmp_path, {"a.csv": table([("text", "label"), ("x", "#DIV/0!"), *enumerate(numbers)])})
    with pytest.raises(LongRNNError, match="line 2: the label '#DIV/0!' is no number, and most others are"):
        prepared(files)
    assert len(prepared(files, literal_labels=True)[1].labels) == len(numbers) + 1


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([None, np.int64(3), 1.0, float("nan")], "classify"),
        ([1, 2, 2.5], "regress"),
        ([n % 77 for n in range(400)], "classify"),
        (list(range(100, 130)), "regress"),
        ([{"a"}, (), np.array(["a", "b"])], "classify"),
    ],
)
def test_the_task_follows_from_the_labels_even_of_a_generator(labels, task):
    config, _, _ = prepared(iter(labelled_so(*labels)))
    assert (config.data.task, config.model.pooling, config.batches.bptt) == (task, "mean-max-ends", "full")


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (
            labelled_so("a", ["a"]),
            {},
            r"document 2: the label \['a'\] is a list, and that of document 1, 'a', is a str",
        ),
        (labelled_so(1, "1"), {}, "is a string, and that of document 1, 1, is a number"),
        (labelled_so([0, 1, 0]), {}, "must be a string, a number, or a list of the strings that apply"),
        (labelled_so("pos", "Pos"), {}, "if the labels 'pos' and 'Pos' mean the same"),
        (labelled_so("pos", "pos"), {}, "every document has the label 'pos'"),
        (labelled_so(float("inf")), {}, "must be finite"),
        (labelled_so("a", "b"), {"task": "regress"}, "the label 'a' is no number"),
        (labelled_so(*[20 + n % 50 for n in range(400)]), {}, "50 whole numbers from 20 to 69. If they are measure"),
        (labelled_so(1.5, 2, 3, 4, 5, 6, -9999), {}, "-9999, in 'label' at labelled document 7"),
        (labelled_so("a", "b"), {"crf": True}, "crf is True, but task is classify"),
        ([*labelled_so("a"), Document("b", [])], {}, "document 2 has spans or a target, and no label"),
        ([Document("b", [Span(0, 1, "X")]), *labelled_so("a")], {}, "document 2 has the label 'a' for the whole"),
    ],
)
def test_bad_labels_get_a_clear_error(data, settings, message):
    with pytest.raises(LongRNNError, match=message):
        prepared(data, **settings)


def test_records_with_spans_stay_a_taggers_whatever_is_wrong_with_them(tmp_path):
    records = [{"text": "Ada", "spans": [[0, end, "PER"]], "label": label} for end, label in ((3, "a"), (9, "b"))]
    (path,) = write_files(tmp_path, {"a.jsonl": lines(*records)})
    with pytest.raises(LongRNNError, match="ends after the text"):
        prepared(path)
    assert pairs(prepared(path, task="classify")[1]) == [("Ada", "a"), ("Ada", "b")]


def test_validation_has_each_class_in_its_share_keeps_equal_documents_together_and_spares_a_last_example():
    labels = ["a"] * 300 + ["b"] * 100 + [f"only {n}" for n in range(10)]
    documents = [Document(f"text {number}", label=label) for number, label in enumerate(labels)]
    data = reading.read(documents * 2, Reading())
    held, other = (held_out(data, None, seed, by_class=True) for seed in (0, 1))
    assert np.array_equal(held[:410], held[410:]) and not np.array_equal(held, other)
    assert np.bincount(data.which[held], minlength=12).tolist() == [60, 20, *[0] * 10]


def test_words_do_not_depend_on_where_a_long_text_is_cut(monkeypatch):
    text = "It\u2019s GOOD, Good (very_good) 日本 हिंदी " * 9
    raw = reading.read([Document(text, label="a")], Reading()).inputs
    monkeypatch.setattr(type(raw), "chunk", 37)
    found = [forms.form_of(word) for piece in forms.pieces_of(raw, 0, len(text)) for word in forms.WORD.findall(piece)]
    assert found == ["it's", "GOOD", ",", "good", "(", "very_good", ")", "日", "本", "हिंदी"] * 9


def test_defaults_follow_the_unit_and_the_length():
    rng = np.random.default_rng(0)

    def settings(make, **given):
        return prepared([Document(make(), label=n % 2) for n in range(40)], **given)[0].flat()

    words = settings(lambda: " ".join(rng.choice(["a", "fine", "dull", "film"], 30)))
    assert (words["unit"], words["ngrams"], words["time_scale"]) == ("word", 2, None)
    bases = settings(lambda: "".join(rng.choice(list("ACGT"), 5000)))
    assert (bases["unit"], bases["ngrams"], bases["time_scale"]) == ("char", 1, 5000)
    assert settings(lambda: "ACGT" * 9, bptt=8)["piece_length"] > 1e9
