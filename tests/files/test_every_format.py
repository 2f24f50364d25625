import bz2
import gzip
import io
import lzma
import sys

import numpy as np
import pytest
from xopen import xopen

from longrnn import LongRNNError
from longrnn.config import Reading
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files import batches, charsets, lines
from longrnn.files.span_json import json_stream
from tests.files.samples import SAMPLES
from tests.support import read_files, write_files


def zstd(content):
    with xopen(file := io.BytesIO(), "wb", format="zst", threads=0) as stream:
        stream.write(content)
    return file.getvalue()


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


SAVINGS = [
    lambda text: text.encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    lambda text: text.replace("\n", "\r"),
    lambda text: text.rstrip("\n"),
    lambda text: "\n" + text.replace("\n", " \n") + "\n\n",
]


@pytest.mark.parametrize("name", SAMPLES)
def test_files_as_people_save_them_are_the_same_data(tmp_path, monkeypatch, name):
    files, reading = SAMPLES[name]
    clean = read_files(tmp_path, files, **reading).identity()
    for suffix, compress in {".gz": gzip.compress, ".BZ2": bz2.compress, ".xz": lzma.compress, ".zst": zstd}.items():
        packed = {file.upper() + suffix: compress(as_bytes(content)) for file, content in files.items()}
        assert read_files(tmp_path, packed, **reading).identity() == clean
    *paths, last = write_files(tmp_path, files)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(last.read_bytes()))))
    assert read_labelled([*paths, "-"], Reading.of(**reading)).identity() == clean
    monkeypatch.setattr(charsets, "CHUNK_BYTES", 7)
    monkeypatch.setattr(batches, "BATCH_BYTES", 1000)
    savings = {"npy": [], "pubtator": SAVINGS[:-1]}  # whose offsets count a blank at the end of a title
    for save in savings.get(name, SAVINGS):
        assert read_files(tmp_path, {file: save(text) for file, text in files.items()}, **reading).identity() == clean


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_files_give_a_result_or_an_error_that_names_the_file(tmp_path, name):
    files, reading = SAMPLES[name]
    rng = np.random.default_rng(0)
    refused = 0
    insertions = [b"", b'"', b"\t", b"\n", b"\xff", b"[", b"-", b",", b">", b"0", b"9" * 30, b" ", b"\0", b"nan", b"."]
    for _ in range(200):
        changed = {file: bytearray(as_bytes(content)) for file, content in files.items()}
        for _ in range(rng.integers(1, 3)):
            content = list(changed.values())[rng.integers(len(changed))]
            at = rng.integers(len(content) + 1)
            content[at : at + rng.choice([0, 1, 1, 4, 10**6])] = insertions[rng.integers(len(insertions))]
        for read in (read_inputs, read_labelled):
            try:
                read(write_files(tmp_path, changed), Reading.of(**reading))
            except LongRNNError as error:
                assert f"{tmp_path}/a." in str(error)
                refused += read is read_labelled
    assert 10 < refused < 200


@pytest.mark.parametrize("name", ["a.conllu", "a.conll", "a.gff3", "a.bed", "a.csv", "a.fa"])
def test_an_endless_line_is_refused(tmp_path, name):
    other = {"a.fa": {"b.bed": "#"}, "a.bed": {"b.fa": ">c"}}.get(name, {})
    files = {name: (">" if name == "a.fa" else "") + "x" * 2 * lines.LIMIT} | other
    with pytest.raises(LongRNNError, match=rf"{name}, line 1: .*1,048,576"):
        read_files(tmp_path, files)


def test_deep_nesting_is_refused(tmp_path):
    with pytest.raises(LongRNNError, match="line 2: arrays or objects are nested too deeply"):
        read_files(tmp_path, {"a.json": '[\n{"a": ' + "[" * json_stream.LIMIT})


def test_kinds_of_labels_cannot_be_mixed(tmp_path):
    with pytest.raises(LongRNNError, match=r"a\.conll has spans, but .*a\.conllu has tokens"):
        read_files(tmp_path, SAMPLES["conllu"][0] | SAMPLES["conll"][0])
    with pytest.raises(LongRNNError, match=r"a\.csv has numbers, but .*a\.conll has text"):
        read_files(tmp_path, SAMPLES["conll"][0] | SAMPLES["csv"][0])


@pytest.mark.parametrize(
    "text",
    ["> You said\nsomething else\n", "2024-01-02,3,4,ok\n" * 9, '{"level": "info"}\n' * 3, "a\t1\t2\n", "[1] x\n"],
)
def test_text_that_resembles_a_format_is_tagged_as_text(tmp_path, text):
    raw = read_inputs(write_files(tmp_path, {"a.log": text}), Reading())
    assert (raw.formats, raw.positions) == (["text"], len(text))
