import subprocess
import sys

import pytest

from longrnn.inference import engine
from longrnn.inference.decoder import Decoder
from tests.support import run_python, toy_documents, write_jsonl

KILLED = """
import itertools, os
from longrnn.cli import run
from longrnn.inference import decoder, engine
engine._GROUP_DOCUMENTS, spans, calls = 10, decoder.Decoder.spans, itertools.count()
decoder.Decoder.spans = lambda *arguments: os.kill(os.getpid(), 9) if next(calls) == 3 else spans(*arguments)
run()
"""


@pytest.fixture
def groups(monkeypatch):
    """The number of documents in each group that goes through the model."""
    found, spans = [], Decoder.spans
    monkeypatch.setattr(engine, "_GROUP_DOCUMENTS", 10)
    monkeypatch.setattr(Decoder, "spans", lambda *given: found.append(len(given[1].lengths)) or spans(*given))
    return found


def test_a_killed_job_skips_what_it_finished_and_writes_the_same_file(trained, model, tmp_path, groups):
    data, out = write_jsonl(tmp_path / "a.jsonl", toy_documents(55)), tmp_path / "out" / "tagged.jsonl"
    model.tag_files(data, tmp_path / "unbroken.jsonl")
    assert run_python("-c", KILLED, "tag", trained, data, "--out", out).returncode == -9
    assert not out.exists()
    journal = out.with_name(".tagged.jsonl.resume")
    whole = journal.read_bytes()
    changed = write_jsonl(tmp_path / "b.jsonl", toy_documents(55, 1))
    for source, content, left in ((data, whole, 25), (data, whole[:-40], 35), (changed, whole, 55)):
        journal.write_bytes(content)
        groups.clear()
        model.tag_files(source, out)
        assert (sum(groups), list(out.parent.iterdir())) == (left, [out])
        assert (out.read_bytes() == (tmp_path / "unbroken.jsonl").read_bytes()) == (source == data)


def test_a_closed_pipe_ends_tagging_quietly(trained, tmp_path):
    command = [sys.executable, "-m", "longrnn", "tag", trained, write_jsonl(tmp_path / "a.jsonl", toy_documents(2000))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith('{"id": "d0"')
        process.stdout.close()
        assert "pipe" not in process.stderr.read().lower()
    assert process.returncode == 0
