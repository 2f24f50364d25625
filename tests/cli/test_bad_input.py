import json
import tempfile
from pathlib import Path

import pytest

from longrnn import LongRNNError
from longrnn.files.output import check_output
from tests.support import snapshot, toy_documents, write_jsonl

GOOD = b'{"text": "Ada ran", "spans": [{"start": 0, "end": 3, "label": "PER"}]}\n'


def with_spans(*spans):
    return (
        GOOD + json.dumps({"text": "hello", "spans": [{"start": s, "end": e, "label": "X"} for s, e in spans]}).encode()
    )


def assert_refused(result, *parts):
    assert (result.status, result.out) == (2, ""), result.err
    assert "Traceback" not in result.err
    for part in parts:
        assert part in result.err


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        (None, ["no such file"]),
        (b"", ["is empty"]),
        (b" \n\n", ["is empty"]),
        (GOOD + b"\n" + GOOD[:20], ["line 3", "broken JSON"]),
        (GOOD + b"[" * 100_000, ["line 2", "nested too deeply"]),
        (GOOD + b"[1]", ["line 2", "not a JSON object"]),
        (GOOD + b'{"content": "x"}', ["line 2", "'content'", '"text"']),
        (GOOD + b'{"text": "x", "spans": [[0, 1]]}', ["line 2", '"start"']),
        (with_spans((2, 9)), ["line 2", "2-9", "5 characters"]),
        (with_spans((0, 3), (2, 4)), ["line 2", "0-3", "2-4", "--overlaps"]),
        (b'{"text": "x"}', ["line 1", "no document has labels"]),
        (b'{"text": "x", "spans": []}', ["line 1", "no labels"]),
        (GOOD * 2 + b'{"text": "\xff"}', ["line 3", "0xff", "UTF-8"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_bad_data_gets_one_message_and_leaves_nothing(cli, tmp_path, content, parts):
    if content is not None:
        (tmp_path / "data.jsonl").write_bytes(content)
    result = cli("train", tmp_path / "data.jsonl", "--out", tmp_path / "run")
    assert_refused(result, "data.jsonl", *parts)
    assert len([line for line in result.err.splitlines() if not line.endswith("...")]) == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "part"),
    [
        ("--hiden-size 3", "--hiden-size"),
        ("--hidden-size 0", "--hidden-size is 0"),
        ("--dropout 1", "below 1"),
        ("--lr nan", "finite"),
        ("--bptt some", "--bptt is 'some'. It must be a whole number or full."),
        ("--steps 1.5", "--steps is '1.5'. It must be a whole number."),
        ("--unit line", "--unit is 'line'. It must be char or byte or word."),
        ("--header yes", "--header is 'yes'. It must be True or False."),
        ("--bptt 8 --batch-tokens 100", "--bptt full"),
        ("--bptt full --piece-length 9", "cuts no document"),
        ("--memory lots", "'lots'"),
        ("--encoding klingon", "'klingon'"),
        ("--encoding hex", "'hex'"),
        ("--valid a.jsonl --valid-fraction 0.2", "Drop one"),
        ("--config none.toml", "none.toml"),
    ],
)
def test_a_bad_setting_is_refused_before_the_data_is_read(cli, tmp_path, arguments, part):
    assert_refused(cli("train", "missing.jsonl", "--out", tmp_path / "run", *arguments.split()), part)


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("hiden_size = 3", "Did you mean hidden_size"),
        ('layers = "2"', "whole number"),
        ("layers = true", "whole number"),
        ("[model]", "table"),
        ("lr =", "TOML"),
        pytest.param("layers = " + "[" * 100 + "]" * 100, "whole number", id="nested"),
        pytest.param("layers = 0x" + "f" * 5000, "over 300 digits", id="long number"),
        pytest.param("gff_type = [0x" + "f" * 5000 + "]", "over 300 digits", id="long number in a list"),
        pytest.param("layers = [[0x" + "f" * 5000 + "]]", "whole number", id="long number in a nested list"),
    ],
)
def test_a_bad_config_file_is_named_with_its_line(cli, tmp_path, line, part):
    (tmp_path / "c.toml").write_text(f"seed = 1\n{line}\n")
    assert_refused(
        cli("train", "a.jsonl", "--out", tmp_path / "run", "--config", tmp_path / "c.toml"), "c.toml", "line 2", part
    )


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ("{a = ", "}"), ("[\n", "")])
def test_a_config_file_that_nests_too_deeply_is_refused(cli, tmp_path, opening, closing):
    (tmp_path / "c.toml").write_text(f"layers = {opening * 5000}1{closing * 5000}")
    assert_refused(cli("plan", "a.jsonl", "--config", tmp_path / "c.toml"), "c.toml nests", "too deeply")


def test_data_that_is_missing_or_that_a_flag_has_taken_is_asked_for(cli):
    assert_refused(cli("plan", "--valid", "a.jsonl", "b.jsonl"), "INPUT is missing", "before the flags")
    assert_refused(cli("eval", "run"), "INPUT is missing")


@pytest.mark.parametrize("out", [".", "data.jsonl", "data.jsonl/run", "other"])
def test_an_out_that_holds_something_else_is_left_alone(cli, tmp_path, out):
    data = write_jsonl(tmp_path / "data.jsonl", toy_documents(3))
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "run.json").write_text('{"format_version": 1}')
    before = snapshot(tmp_path)
    assert_refused(cli("train", data, "--out", tmp_path / out), "--out")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("out", ["in/a.txt", "in/../in/a.txt", "symbolic", "hard", "in", "new.csv", "hard/x.jsonl"])
def test_an_output_that_is_an_input_or_cannot_hold_the_result_is_refused(cli, trained, tmp_path, out):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.txt").write_text("Xa 12")
    (tmp_path / "symbolic").symlink_to(tmp_path / "in" / "a.txt")
    (tmp_path / "hard").hardlink_to(tmp_path / "in" / "a.txt")
    before = snapshot(tmp_path)
    assert_refused(cli("tag", trained, tmp_path / "in", "--out", tmp_path / out), out)
    assert snapshot(tmp_path) == before


def test_a_text_s_annotations_are_never_replaced(cli, trained, tmp_path):
    (tmp_path / "a.txt").write_text("Xa 12")
    (tmp_path / "a.ann").write_text("T1\tNAME 0 2\tXa\n")
    before = snapshot(tmp_path)
    assert_refused(cli("tag", trained, tmp_path / "a.txt", "--out", tmp_path / "a.ann"), "belongs to the input")
    assert snapshot(tmp_path) == before


def test_a_record_s_files_are_never_replaced_but_its_earlier_results_are(tmp_path):
    (header := tmp_path / "r.hea").write_text("r 1 100 4\nsamples.bin 16\n")
    for name in ("samples.bin", "r.atr", "r.csv", "other.atr"):
        (tmp_path / name).write_bytes(b"12345678")
    (tmp_path / "link").symlink_to("r.atr")
    for name in ("samples.bin", "r.atr", "link"):
        with pytest.raises(LongRNNError, match=f"{name}, belongs to the input .*r.hea"):
            check_output(tmp_path / name, [header])
    for name in ("r.csv", "other.atr", "r.new"):
        check_output(tmp_path / name, [header])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
def test_a_full_disk_is_put_down_to_the_scratch_space_only_if_it_is_that(cli, trained, tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("Xa 12")
    full_output = cli("tag", trained, tmp_path / "a.txt", "--out", "/dev/full")
    assert full_output.status == 1 and "No space left" in full_output.err and "SCRATCH" not in full_output.err

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Path("/dev/full").open("r+b"))  # noqa: SIM115
    (tmp_path / "a.txt").write_text("Xa 12 " * 2_000_000)
    full_scratch = cli("tag", trained, tmp_path / "a.txt")
    assert full_scratch.status == 1 and "set LONGRNN_SCRATCH to a larger disk" in full_scratch.err


def test_an_output_is_replaced_only_by_a_whole_one(cli, trained, tmp_path):
    (tmp_path / "in.jsonl").write_bytes(GOOD + b"{")
    (tmp_path / "out.jsonl").write_text("earlier")
    before = snapshot(tmp_path)
    assert_refused(cli("tag", trained, tmp_path / "in.jsonl", "--out", tmp_path / "out.jsonl"), "line 2")
    assert_refused(
        cli("tag", trained, tmp_path / "in.jsonl", "--out", trained / "model" / "model.json"), "also the input"
    )
    assert snapshot(tmp_path) == before


def test_other_formats_and_folders_without_a_model_are_named(cli, trained, tmp_path):
    for name, advice in {"a.csv": "--format text", "a.gbk": "FASTA with GFF3", "a.conllu": "has 1 col"}.items():
        (tmp_path / name).write_text("a,b\n1,2\n")
        assert_refused(cli("tag", trained, tmp_path / name), name, advice)
    assert_refused(cli("eval", tmp_path, tmp_path / "a.conllu"), "no model.json")
    assert_refused(cli("fly"), "'fly'")
