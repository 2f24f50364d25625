import signal
import subprocess
import sys
import threading

import pytest

from longrnn.runtime import engine
from longrnn.tasks.tag.decoder import Decoder
from longrnn.tasks.tag.journal import Journal
from tests.support import run_python, toy_documents, write_jsonl

KILLED = """
import itertools, os
from longrnn.cli import run
from longrnn.tasks.tag import decoder
from longrnn.runtime import engine
engine._GROUP_DOCUMENTS, spans, calls = 10, decoder.Decoder.span_batches, itertools.count()
decoder.Decoder.span_batches = lambda *arguments: os.kill(os.getpid(), 9) if next(calls) == 3 else spans(*arguments)
run()
"""


@pytest.fixture
def groups(monkeypatch):
    """The number of documents in each group that goes through the model."""
    found, spans = [], Decoder.span_batches
    monkeypatch.setattr(engine, "_GROUP_DOCUMENTS", 10)
    monkeypatch.setattr(Decoder, "span_batches", lambda *given: found.append(len(given[1].lengths)) or spans(*given))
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
    command = [sys.executable, "-m", "longrnn", "tag", trained, write_jsonl(tmp_path / "a.jsonl", toy_documents(700))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith('{"id": "d0"')
        process.stdout.close()
        assert "pipe" not in process.stderr.read().lower()
    assert process.returncode == 0


def test_the_next_group_runs_while_one_is_decoded_and_the_file_is_that_of_one_group(model, tmp_path, monkeypatch):
    data = write_jsonl(tmp_path / "a.jsonl", toy_documents(30))
    model.tag_files(data, tmp_path / "one.bed")
    finished, overlapped = threading.Semaphore(0), []
    run, span_batches = engine.Engine.run, Decoder.span_batches

    def announcing(*given):
        for index, group in enumerate(run(*given)):
            if index:
                finished.release()
            yield group
        finished.release()

    def waiting(*given):
        overlapped.append(finished.acquire(timeout=60))
        return span_batches(*given)

    monkeypatch.setattr(engine, "_GROUP_DOCUMENTS", 10)
    monkeypatch.setattr(engine.Engine, "run", announcing)
    monkeypatch.setattr(Decoder, "span_batches", waiting)
    model.tag_files(data, tmp_path / "three.bed")
    assert overlapped == [True] * 3
    one, three = (
        [line.split()[:4] for line in (tmp_path / name).read_text().splitlines()] for name in ("one.bed", "three.bed")
    )
    assert one == three and len(one) > 30


def test_ctrl_c_leaves_no_thread_and_no_partial_file_and_the_job_resumes(model, tmp_path, groups, monkeypatch):
    data, out = write_jsonl(tmp_path / "a.jsonl", toy_documents(55)), tmp_path / "out" / "tagged.jsonl"
    model.tag_files(data, tmp_path / "unbroken.jsonl")
    add = Journal.add
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "add", lambda *given: add(*given) or signal.default_int_handler(signal.SIGINT, None))
        model.tag_files(data, out)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("longrnn")]
    assert [path.name for path in out.parent.iterdir()] == [".tagged.jsonl.resume"]
    groups.clear()
    model.tag_files(data, out)
    assert sum(groups) == 45 and out.read_bytes() == (tmp_path / "unbroken.jsonl").read_bytes()
