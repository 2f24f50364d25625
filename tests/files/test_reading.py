import bz2
import gzip
import json
import lzma
import shutil

import numpy as np
import pytest

from longrnn import LongRNNError
from longrnn.config import Reading
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files import charsets
from longrnn.files.span_json import json_stream
from tests.support import record, toy_documents, write_jsonl

TEXT = ' é"\\\n\U0001f4f7\u2028x' * 40
RECORDS = [
    {
        "spans": [{"start": n, "end": n + 2, "label": "É"} for n in range(0, 300, 3)],
        "tokens": [{"a": 1}] * 50,
        "text": TEXT,
    },
    {"text": "unlabelled " * 30},
    {"text": "rejected " * 30, "spans": [{"start": 0, "end": 1, "label": "É"}], "answer": "reject"},
    {"text": "", "spans": []},
    *map(record, toy_documents(3)),
]
LINES = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in RECORDS)


def identity(path, content, **reading):
    path.write_bytes(content)
    return read_labelled(path, Reading.of(**reading)).identity()


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr(json_stream, "LIMIT", 60)
    monkeypatch.setattr(charsets, "CHUNK_BYTES", 7)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.jsonl", LINES.encode("utf-8-sig")),
        ("crlf.JSONL", LINES.replace("\n", "\r\n\r\n").encode()),
        ("no-newline.jsonl", LINES.strip().encode()),
        ("utf16.jsonl", LINES.encode("utf-16")),
        ("escaped.txt", "\n".join(map(json.dumps, RECORDS)).encode()),
        ("a.jsonl.gz", gzip.compress(LINES.encode())),
        ("bzip2-without-a-suffix", bz2.compress(LINES.encode())),
        ("a.jsonl.xz", lzma.compress(LINES.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them_are_the_same_data(tmp_path, name, content):
    assert identity(tmp_path / name, content) == identity(tmp_path / "clean.jsonl", LINES.encode())


@pytest.mark.parametrize("escaped", [False, True])
def test_streamed_records_equal_parsed_ones(tmp_path, request, escaped):
    content = "\r\n".join(json.dumps(item, ensure_ascii=escaped) for item in RECORDS).encode()
    parsed = identity(tmp_path / "a.jsonl", content)
    assert (parsed["documents"], parsed["positions"] > len(TEXT)) == (5, True)
    request.getfixturevalue("small_buffers")
    assert identity(tmp_path / "a.jsonl", content) == parsed


@pytest.mark.parametrize("streamed", [False, True])
def test_mutated_files_give_a_result_or_a_clear_error(tmp_path, request, streamed):
    if streamed:
        request.getfixturevalue("small_buffers")
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(150):
        content = bytearray(LINES.encode())
        at = rng.integers(len(LINES))
        content[at : at + rng.choice([0, 1, 9, 10**6])] = rng.choice(
            [b"", b'"', b"\\", b"\n", b"\xff", b"[", b"-", b"null"]
        )
        try:
            identity(tmp_path / "a.jsonl", content)
        except LongRNNError as error:
            assert "a.jsonl, line " in str(error)
            refused += 1
    assert 50 < refused < 150


def test_a_span_that_quotes_other_text_is_refused(tmp_path):
    line = json.dumps({"text": "\U0001f4f7 Ada ran", "spans": [{"start": 3, "end": 6, "label": "P", "text": "Ada"}]})
    with pytest.raises(LongRNNError, match=r"covers 'da ' but says 'Ada'.*UTF-16"):
        identity(tmp_path / "a.jsonl", line.encode())


def test_a_truncated_archive_is_refused(tmp_path):
    with pytest.raises(LongRNNError, match=r"a\.jsonl\.gz cannot be read: it is cut short"):
        identity(tmp_path / "a.jsonl.gz", gzip.compress(LINES.encode())[:-20])


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_several_files_in_one_are_refused_whatever_the_encoding(tmp_path, kind):
    (folder := tmp_path / "data").mkdir()
    write_jsonl(folder / "a.jsonl", toy_documents(3))
    with pytest.raises(LongRNNError, match="is an archive"):
        read_inputs(shutil.make_archive(tmp_path / "all", kind, folder), Reading.of(format="text", encoding="latin-1"))


def test_another_encoding_is_read_only_when_named(tmp_path):
    content = '{"text": "a", "spans": []}\n{"text": "café", "spans": []}'
    with pytest.raises(LongRNNError, match=r"line 2: byte 0xe9 is not valid UTF-8.*encoding="):
        identity(tmp_path / "a.jsonl", content.encode("cp1252"))
    named = identity(tmp_path / "a.jsonl", content.encode("cp1252"), encoding="cp1252")
    assert named == identity(tmp_path / "a.jsonl", content.encode())


def test_folders_are_read_in_order_without_hidden_files_runs_or_loops(tmp_path, trained):
    for name in ("b.txt", "a/z.txt", "a/.hidden.txt", ".git/x.txt", "c.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "run").symlink_to(trained)
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    ids = list(read_inputs(tmp_path, Reading()).ids)
    assert ids == [str(tmp_path / name) for name in ("a/z.txt", "b.txt", "c.py")]


def test_stray_files_are_named(tmp_path, cli):
    write_jsonl(tmp_path / "a.jsonl", toy_documents(3))
    (tmp_path / "notes.txt").write_text("to do")
    (tmp_path / "picture.png").write_bytes(b"\x89PNG\0")
    assert "picture.png" in cli("plan", tmp_path).err
    (tmp_path / "picture.png").unlink()
    assert "notes.txt" in cli("plan", tmp_path, "--memory", "1MiB").err
