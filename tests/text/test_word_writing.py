"""Writing words' tags: into one column of the input's own lines, or into new ones."""

import re

import numpy as np
import pytest

from longrnn import Document, LongRNNError
from longrnn.config import Reading, Remembered
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files import html, output
from longrnn.files.parts import FoundBatch, OutputInfo, Tagged
from tests.support import write_files
from tests.text.test_word_formats import CHINESE, FOUND, LAYOUTS, PARTS, TEXT, TREEBANK, WORDS, columns, slices

ROW = np.dtype([(name, int) for name in ("start", "end", "label", "phase", "score", "group", "partial")])
ENTITIES = dict(FOUND)
TAGS = dict(zip(WORDS, PARTS, strict=True))


def tagged(folder, inputs, format, known, *, plain=False, **reading):
    """What `tag` writes for a model that finds each `known` piece of text, and gives it its label."""
    settings = Reading.of(**reading)
    raw = read_inputs(write_files(folder, inputs) if isinstance(inputs, dict) else inputs, settings)
    labels = sorted(set(known.values()))
    documents = []
    for number, (text, _) in enumerate(slices(raw)):
        places = [(text.find(piece), piece) for piece in known if piece in text]
        spans = sorted((at, at + len(piece), labels.index(known[piece]), 0, 1, 0, 0) for at, piece in places)
        batches = [FoundBatch(np.array(spans, ROW), 0, labels)] if spans else []
        documents.append(Tagged(number, len(text), lambda a, b, text=text: iter([text[a:b]]), batches, None))
    about = labels, None, {}, "bioes", [], None, settings.label_column or "label", "document", raw.formats
    info = OutputInfo(
        *about, raw.documents, raw.positions, raw.ids, (), source_lines=raw.source_lines, plain_tags=plain
    )
    output.write(
        path := folder / f"out.{format}",
        output.able_writers(["words", "sentences", "spans"], "text")[format],
        documents,
        info,
    )
    return path.read_text()


@pytest.mark.parametrize("piece", ["# note\r", "\nend", "\r"])
@pytest.mark.parametrize("part", [20_000, 210])
def test_a_page_has_the_texts_line_ends_wherever_a_span_or_a_part_ends(tmp_path, monkeypatch, piece, part):
    monkeypatch.setattr(html, "PART", part)
    tagged(tmp_path, Document("go # note\r\nend\r\n\r\n."), "html", {piece: "REMARK"})
    page = (tmp_path / "out.html").read_bytes().decode()
    shown = re.findall("<div>(.*?)</div>", page, re.DOTALL)
    assert sum(len(re.findall("\r\n|\r|\n", each)) for each in shown) == 3


def read_back(folder, format, **reading):
    return slices(read_labelled(folder / f"out.{format}", Reading.of(**reading)))


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"empty last column"}))
def test_only_the_column_of_tags_changes(tmp_path, layout):
    content, reading = LAYOUTS[layout]
    wrong = content.replace("B-PER", "B-ORG").replace("I-ORG", "O")
    assert tagged(tmp_path, {"a.conll": wrong}, "conll", ENTITIES, **reading) == content


@pytest.mark.parametrize(
    ("given", "written", "reading"),
    [
        ("{word}", "{word}\t{ner}", {}),
        ("{word} {pos}", "{word}\t{ner}", {"label_column": Remembered("3")}),
        ("{n}\t{word}", "{n}\t{word}\t{ner}", {}),
        ("{n}\t{word}\t_", "{n}\t{word}\t{ner}", {}),
        ("{n}\t{word}", "{n}\t{word}\t_\t{ner}", {"label_column": Remembered("3")}),
        ("{word}  {pos} {chunk}", "{word}  {pos} {chunk} {ner}", {}),
    ],
)
def test_a_file_without_the_models_column_gets_one(tmp_path, given, written, reading):
    assert tagged(tmp_path, {"a.conll": columns(given)}, "conll", ENTITIES, **reading) == columns(written)
    assert read_back(tmp_path, "conll", **reading) == [(TEXT, FOUND)] * 3


def test_a_header_names_the_new_column_and_a_label_with_a_space_needs_tabs(tmp_path):
    written = tagged(tmp_path, {"a.conll": "id word\n1 Ada\n2 ran\n"}, "conll", {"Ada": "first name"})
    assert written == "id\tword\tlabel\n1\tAda\tB-first name\n2\tran\tO\n\n"


def test_plain_tags_go_in_the_column_that_has_such_tags(tmp_path):
    content = columns("{word} {pos} {chunk} {ner}")
    known = {word: tag for word, tag in TAGS.items() if word != "in"}
    written = tagged(tmp_path, {"a.conll": content.replace("VBD", "NNP")}, "conll", known, plain=True)
    assert written == content.replace("in IN", "in O")


def test_joined_characters_keep_their_lines_and_raw_ones_get_a_line_each(tmp_path):
    known = {"王青": "PER", "NBA": "ORG", "New York": "LOC"}
    assert tagged(tmp_path, {"a.bio": CHINESE}, "conll", known) == CHINESE.replace(" ", "\t")
    tagged(tmp_path, Document("王青看NBA和New York的花。"), "conll", known)
    assert read_back(tmp_path, "conll") == [("王青看NBA和New York的花。", list(known.items()))]


def test_files_of_one_layout_keep_it_and_others_give_two_columns(tmp_path, caplog):
    content = columns("{n}\t{word}\t{ner}", head="id\tword\ttag\n")
    assert tagged(tmp_path, {"a.conll": content.rstrip(), "b.conll": content}, "conll", ENTITIES) == content * 2
    assert read_back(tmp_path, "conll") == [(TEXT, FOUND)] * 6
    assert not caplog.text
    for other in ({"b.conll": columns("{word}")}, {"b.txt": TEXT}):
        written = tagged(tmp_path, {"a.conll": content} | other, "conll", ENTITIES)
        assert written.startswith(columns("{word}\t{ner}"))
    assert "one at a time" in caplog.text


def test_a_treebank_keeps_all_but_the_models_column(tmp_path):
    known = {"Va": "A", "el": "C", "mar": "D", "Nueva York": "E", "No": "F"}
    expected = TREEBANK.replace("mar\t_", "mar\tD")
    for old, new in {"VERB": "A", "ADP": "_", "DET": "C", "PROPN": "E", "INTJ": "F"}.items():
        expected = expected.replace(old, new)
    files = {"a.conllu": TREEBANK.rstrip(), "b.txt": "Va, mar\nNo", "c.conllu": TREEBANK + "# the end\n"}
    fresh = (
        "# newdoc id = 2\n# newpar\n# sent_id = 1\n# text = Va, mar\n1\tVa\t_\tA\t_\t_\t0\troot\t_\tSpaceAfter=No\n"
        "2\t,\t_\t_\t_\t_\t1\tdep\t_\t_\n3\tmar\t_\tD\t_\t_\t1\tdep\t_\tSpacesAfter=\\n\n\n"
        "# sent_id = 2\n# text = No\n1\tNo\t_\tF\t_\t_\t0\troot\t_\t_\n\n"
    )
    written = tagged(tmp_path, files, "conllu", known, plain=True, label_column="UPOS")
    assert written == expected + fresh + expected + "# the end\n"
    assert read_back(tmp_path, "conllu", label_column="upos")[2] == (
        "Va , mar\nNo",
        [("Va", "A"), ("mar", "D"), ("No", "F")],
    )


def test_a_word_with_a_space_is_one_line(tmp_path):
    known = {"New York": "PROPN", "!": "PUNCT"}
    written = tagged(tmp_path, Document(["To", "New York", "!"]), "conll", known, plain=True)
    assert written == "To\tO\nNew York\tPROPN\n!\tPUNCT\n\n"


def test_what_a_column_cannot_hold_is_refused(tmp_path):
    with pytest.raises(LongRNNError, match="Say which to fill with label_column, such as upos"):
        tagged(tmp_path, {"a.conllu": TREEBANK}, "conllu", {"Va": "VERB"}, plain=True)
    with pytest.raises(LongRNNError, match="has a tab"):
        tagged(tmp_path, Document("a"), "conll", {"a": "x\ty"})
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("format", ["conll", "conllu"])
def test_a_word_too_long_for_a_line_is_refused(tmp_path, format):
    word = "b" * 600_000
    with pytest.raises(LongRNNError, match="position 2: the word has over 524,288 characters"):
        tagged(tmp_path, Document(f"a {word}"), format, {"a": "token", word: "token"})


def test_a_sentence_too_long_for_a_line_is_written_as_several(tmp_path):
    words = [letter * 99_999 for letter in "abcdefghijkl"]
    tagged(tmp_path, Document(" ".join(words)), "conllu", dict.fromkeys(words, "token"))
    [(text, spans)] = read_back(tmp_path, "conllu")
    assert (text, [label for _, label in spans]) == (" ".join(words), ["token"] * 12 + ["sentence"] * 3)


def test_an_empty_document_of_a_treebank_keeps_its_place(tmp_path):
    content = "# newdoc id = empty\n" + TREEBANK
    written = tagged(tmp_path, {"a.conllu": content}, "conllu", {"No": "X"}, plain=True, label_column="xpos")
    assert re.findall("newdoc id = (.*)", written) == ["empty", "first", "second"]
    assert list(read_inputs(tmp_path / "a.conllu", Reading()).ids) == ["empty", "first", "second"]
