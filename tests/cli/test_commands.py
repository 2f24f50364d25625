import functools
import gzip
import json
import os
import re
import sys

import pytest

from longrnn import Span
from longrnn.cli import COMMANDS, demo
from longrnn.demo import stdlib
from longrnn.demo.fragments import cut
from tests.support import TINY, flags, run_python, toy_documents, write_jsonl


def test_help_and_mistakes_in_flags_do_not_import_jax():
    lines = ["--help", *(f"{name} --help" for name in COMMANDS), "train a --out b --layers 0", "tag a b --window 0"]
    code = """
import contextlib, sys
from longrnn.cli import main
for line in sys.argv[1:]:
    with contextlib.suppress(SystemExit):
        main(line.split())
sys.exit("jax" in sys.modules)
"""
    result = run_python("-c", code, *lines)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("usage:") == 1 + len(COMMANDS) and result.stderr.count("is 0. It must be") == 2


@pytest.mark.slow
def test_a_second_call_compiles_nothing_and_a_damaged_cache_does_no_harm(trained, tmp_path):
    (tmp_path / "a.txt").write_text("Xa 12")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"XDG_CACHE_HOME": str(tmp_path), "JAX_EXPLAIN_CACHE_MISSES": "1"}
    tag = functools.partial(run_python, "-m", "longrnn", "tag", trained, tmp_path / "a.txt", env=environment)
    first, second = tag(), tag()
    assert ["PERSISTENT COMPILATION CACHE MISS" in result.stderr for result in (first, second)] == [True, False]
    for entry in tmp_path.rglob("*-cache"):
        entry.write_bytes(entry.read_bytes()[:20])
    assert first.stdout == second.stdout == tag().stdout != ""


def test_flags_override_the_file_which_overrides_the_defaults(cli, tmp_path):
    (tmp_path / "c.toml").write_text("hidden-size = 7\nlayers = 2\nsteps = 2\nbptt = 8\nbidirectional = true\n")
    data = write_jsonl(tmp_path / "a.jsonl", toy_documents(9))
    given = "--config", tmp_path / "c.toml", "--layers=1", "--no-bidirectional"
    resolved = json.loads(cli("plan", data, *given, "--memory", "1MiB", "--json").out)["settings"]
    names = "hidden_size", "layers", "bidirectional", "batch_size", "piece_length"
    assert [resolved[name] for name in names] == [7, 1, False, 16, 32]


def test_offsets_count_the_code_points_of_the_text_as_given(cli, tmp_path, monkeypatch):
    """Through training, a file with a byte-order mark, standard input, and back through eval."""
    text = "  \U0001f4f7 12 e\u0301\r\n345 \u0130\r\n 6\u2028"
    spans = [{"start": text.index(n), "end": text.index(n) + len(n), "label": "[b]N"} for n in ("12", "345", "6")]
    (tmp_path / "a.jsonl").write_text(
        (json.dumps({"text": text, "spans": spans}, ensure_ascii=False) + "\r\n") * 20, "utf-8-sig"
    )
    (tmp_path / "a.txt").write_bytes(text.encode("utf-8-sig"))
    settings = TINY | {"steps": 100, "lr": 0.03, "valid_fraction": 0}
    result = cli("train", tmp_path / "a.jsonl", "--out", tmp_path / "run", *flags(settings))
    assert (result.status, result.out) == (0, "")
    assert result.err.endswith(f"The model is in {tmp_path}/run/model, and its report is {tmp_path}/run/report.html.\n")
    assert re.search(r"\[b\]N +60 +28\.6%\n", result.err)
    with (tmp_path / "a.txt").open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        piped = cli("tag", tmp_path / "run", "-")
    assert cli("tag", tmp_path / "run", tmp_path / "a.txt", "--out", tmp_path / "out.jsonl.gz").status == 0
    for output in (piped.out, gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).decode()):
        (record,) = map(json.loads, output.splitlines())
        assert record["text"] == text
        assert [text[span["start"] : span["end"]] for span in record["spans"]] == ["12", "345", "6"]
    assert json.loads(cli("eval", tmp_path / "run", tmp_path / "out.jsonl.gz", "--json").out)["f1"] == 1
    assert "[b]N" in cli("eval", tmp_path / "run", tmp_path / "a.jsonl").out


def test_tag_keeps_ids_ignores_spans_and_warns_of_unknown_characters(cli, trained, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 5, "text": "", "spans": [{"end": 9}]}\n{"text": "\\ud83d?? 12 "}\n')
    (tmp_path / "empty.txt").touch()
    result = cli("tag", trained, tmp_path / "a.jsonl", tmp_path / "empty.txt")
    records = [(record["id"], record["text"]) for record in map(json.loads, result.out.splitlines())]
    assert records == [(5, ""), (f"{tmp_path}/a.jsonl:2", "\ud83d?? 12 "), (f"{tmp_path}/empty.txt", "")]
    assert "42.9% of the positions are characters unknown" in result.err


def test_the_demos_labels_are_the_tokenizers():
    text = 'def é(x):  # hi\n\f\n    return f"{x!r} {g(1)}" + """a\né""" + h(2.5)\n'
    assert [(text[span.start : span.end], span.label) for span in stdlib.label(text)] == [
        ("def", "keyword"),
        ("é", "call"),
        ("x", "name"),
        ("# hi", "comment"),
        ("return", "keyword"),
        ('f"{x!r} {g(1)}"', "string"),
        ('"""a\né"""', "string"),
        ("h", "call"),
        ("2.5", "number"),
    ]


def test_fragments_share_out_the_spans_that_they_cut():
    document = stdlib.Document("0123456789", [Span(1, 9, "A"), Span(9, 10, "B")])
    fragments = [(fragment.content, fragment.spans) for fragment in cut(document, 4)]
    assert fragments == [
        ("0123", [Span(1, 4, "A")]),
        ("4567", [Span(0, 4, "A")]),
        ("89", [Span(0, 1, "A"), Span(1, 2, "B")]),
    ]


@pytest.mark.slow
def test_the_demo_runs(cli, tmp_path, monkeypatch):
    parts = stdlib.source_files()
    assert not set(parts["test"]) & {*parts["train"], *parts["valid"]}
    monkeypatch.setattr(demo, "source_files", lambda: {name: paths[:2] for name, paths in parts.items()})
    result = cli("demo", "--out", tmp_path / "run", "--minutes", 0.005)
    assert result.status == 0, result.err
    assert "whole files" in result.out and "60-character fragments" in result.out
    assert not re.search("Seams|remembers too far|still improving", result.err)

    assert cli("demo", "--save-data", tmp_path / "data").status == 0
    scores = json.loads(cli("eval", tmp_path / "run", tmp_path / "data" / "test.jsonl", "--json").out)
    assert f"whole files             {1 - scores['accuracy']:.2%}" in result.out
    assert "train.jsonl exists already" in cli("demo", "--save-data", tmp_path / "data").err
