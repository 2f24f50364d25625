"""Text that is easy to misread, through the command: it gives the right result, or the cause and a flag."""

import json
import random
import re

import pytest

from tests.support import write_files
from tests.text import forms
from tests.text.forms import FORMS, Sentence

DATA = forms.sentences(random.Random(0))
UNOPENED = [Sentence(each.words, []) for each in DATA[:5]]
PAIRS = [[each.text, {"entities": each.triples()}] for each in DATA]


def positions(data):
    return sum(len(each.text) for each in data)


@pytest.fixture
def scored(cli, trained, tmp_path):
    """Gives the positions that `eval` scores in some files, and what it says."""

    def run(files, *flags):
        result = cli("eval", trained, *write_files(tmp_path, files), "--json", *flags)
        return json.loads(result.out)["positions"], " ".join(result.err.split())

    return run


@pytest.mark.parametrize("form", ["doccano", "brat", "Label Studio", "Label Studio's CSV", "PubTator"])
def test_texts_that_nobody_opened_are_left_out_unless_the_flag_keeps_them(scored, form):
    files = FORMS[form](DATA + UNOPENED, "code-points")
    count, said = scored(files)
    assert count == positions(DATA)
    assert "left out: 5." in said and "--unannotated-as-negative" in said
    assert scored(files, "--unannotated-as-negative")[0] == positions(DATA + UNOPENED)


@pytest.mark.parametrize(
    "content",
    [json.dumps({"classes": forms.LABELS, "annotations": PAIRS}), "\n".join(json.dumps(p, indent=2) for p in PAIRS)],
    ids=["wrapped", "indented"],
)
def test_spacys_pairs_are_read(scored, content):
    assert scored({"a.json": content})[0] == positions(DATA)


def shifted(start, end):
    record = {"text": "Then Oskar cycled to Norvik today", "spans": [[5 + start, 10 + end, "NAME"]]}
    return {"a.jsonl": (json.dumps(record) + "\n") * 9}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (shifted(2, 2), "--spans-cut-words"),
        (shifted(0, -1), "--spans-cut-words"),
        (FORMS["doccano"](DATA * 3, "utf-16"), "--offsets utf-16"),
        ({"a.txt": f"TRAIN_DATA = [\n    {tuple(PAIRS[0])!r},\n]"}, "is Python code with spaCy's training pairs"),
        ({"a.jsonl": f'{{"text": "a", "meta": {"[" * 1_500_000}{"]" * 1_500_000}}}'}, "nested too deeply"),
        ({"a.jsonl": '{"text": "a", "meta": ' + '{"a": ' * 200_000}, "nested too deeply"),
        ({"a.conll": "Ada NNP NOUN\nran VBD VERB\n"}, "--label-column"),
        ({"a.conll": "Zoë B-PER\n".encode("cp1252")}, "line 1: byte 0xeb is not valid UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_rightly_is_refused_with_its_cause(cli, tmp_path, files, cause):
    result = cli("plan", *write_files(tmp_path, files))
    assert result.status == 2 and cause in " ".join(result.err.split())


@pytest.mark.parametrize("out", ["00.ann", "01.ann"])
def test_an_output_does_not_replace_brats_annotations(cli, trained, tmp_path, out):
    files = forms.brat(DATA[:2], "code-points")
    write_files(tmp_path, files)
    assert cli("tag", trained, *sorted(tmp_path.glob("*.txt")), "--out", tmp_path / out).status == 2
    assert (tmp_path / out).read_text() == files[out]


def test_a_page_has_the_line_ends_of_its_text(cli, trained, tmp_path):
    [text] = write_files(tmp_path, {"a.txt": "<ab\r\ncd> 12\r\n<e\r> Xab\r\n"})
    page = cli("tag", trained, text, "--to", "html").out
    shown = "".join(re.findall("<div>(.*?)</div>", page, re.DOTALL))
    assert len(re.findall("\r\n|\r|\n", shown)) == 4


def test_vectors_of_words_choose_words_however_the_files_begin(cli, tmp_path):
    """The text has no spaces, and the vectors begin with single characters and have a word that is cut."""
    records = (json.dumps({"text": each.text.replace(" ", "\n"), "spans": each.triples()}) for each in DATA)
    entries = [*map(chr, range(0x4E00, 0x4E00 + 1200)), "then", "over", "them"]
    vectors = "".join(f"{entry} 0.5 0.25\n" for entry in entries).encode() + b"caf\xc3 1 2\n"
    data, vectors = write_files(tmp_path, {"a.jsonl": "\n".join(records), "a.vec": vectors})
    result = cli("plan", data, "--vectors", vectors, "--unit", "char")
    assert result.status == 2 and "has vectors of words" in " ".join(result.err.split())
