"""Runs and models at URLs: through s3fs and a moto server on loopback, or in fsspec's store in memory."""

import collections
import errno
import gc
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import fsspec
import numpy as np
import pytest
from aiobotocore.httpsession import AIOHTTPSession
from aiohttp import ClientPayloadError

import longrnn
from longrnn import LongRNNError
from longrnn.errors import RunError
from longrnn.storage import lease, model_folder, remote_model
from longrnn.storage.checkpoint_folder import peek
from longrnn.storage.history import without_quotes
from longrnn.storage.remote_run import RemoteRun, open_run
from longrnn.system import files
from longrnn.system import remote as remote_files
from longrnn.system.remote import Remote, locate
from tests.storage.test_from_torch import ALPHABET, CLASSES, state
from tests.support import flags, run_python, snapshot, write_jsonl
from tests.training.runs import DOCUMENTS, SETTINGS, final_state, losses, train

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def s3():
    """The bucket `runs`. Every client in this process gets this endpoint and these keys, and looks for no others."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = {"endpoint_url": f"http://127.0.0.1:{port}", "key": "dummy", "secret": "dummy"}
    call = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setitem(fsspec.config.conf, "s3", options)
        with subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                while not listens(port):
                    assert server.poll() is None
                    time.sleep(0.1)
                system = fsspec.filesystem("s3", use_listings_cache=False, **options)
                system.mkdir("runs")
                yield system
            finally:
                server.kill()


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("LONGRNN_SCRATCH", str(folder))
    yield folder
    restore({})


MEMORY = fsspec.filesystem("memory")
RUN = "memory://bucket/run"


def objects():
    return {name: MEMORY.cat_file(name) for name in MEMORY.find(RUN) if not name.endswith(lease.LEASE)}


def restore(contents):
    if MEMORY.exists("/bucket"):
        MEMORY.rm("/bucket", recursive=True)
    MEMORY.pipe(contents)


def copied(system, url, folder):
    system.get(url, str(folder), recursive=True)
    return folder


def result(run):
    arrays, best, *rest = final_state(run)
    return arrays, without_quotes(best), rest, losses(run)


def fetched():
    """The checkpoint's step, the log's last step and the model's step, as a new machine finds them."""
    with open_run(locate(RUN)) as folder:
        folder.fetch()
        record = peek(folder.checkpoints)
        model = model_folder.load(folder.model).training["step"] if folder.model.exists() else 0
        return record["progress"]["step"] if record else 0, max([0, *(row["step"] for row in folder.rows())]), model


def upload_every_checkpoint(patch):
    """Otherwise it would depend on the threads' timing which of them reach the bucket."""
    start = RemoteRun.start_publishing
    patch.setattr(RemoteRun, "start_publishing", lambda self, step: (start(self, step), self.finish_publishing()))


@pytest.fixture(scope="module")
def history():
    """The bucket after each request of a run of 30 steps that changed it."""
    states = [{}]
    one_at_a_time = threading.RLock()

    def recording(method):
        def change(*arguments):
            with one_at_a_time:
                method(*arguments)
                if (now := objects()) != states[-1]:
                    states.append(now)

        return change

    with pytest.MonkeyPatch.context() as patch:
        upload_every_checkpoint(patch)
        for name in ("pipe_file", "rm_file"):
            patch.setattr(type(MEMORY), name, recording(getattr(type(MEMORY), name)))
        train(RUN, steps=30)
    restore({})
    return states


@pytest.mark.slow
def test_a_run_in_s3_resumes_to_the_same_bits_there_and_on_a_disk(s3, unbroken, tmp_path, scratch, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    upload_every_checkpoint(monkeypatch)
    data = write_jsonl(tmp_path / "a.jsonl", DOCUMENTS)
    train(Path("s3://runs/a"), steps=20, tensorboard=True)
    assert result(train(copied(s3, "runs/a", tmp_path / "halfway"))) == result(unbroken)
    command = "train", data, "--out", "s3://runs/a/", *flags(SETTINGS), "--steps", 40
    assert "Resuming from step 20" in cli(*command).err
    run = copied(s3, "runs/a", tmp_path / "whole")
    assert result(run) == result(unbroken)
    assert sorted(path.name for path in run.glob("checkpoints/*")) == ["30", "40"]
    assert (run / "report.html").is_file() and any(run.glob("tensorboard/*"))
    assert "s3://runs/a is already finished" in cli(*command).err
    assert "s3://runs/a holds another run: --lr" in cli("plan", *command[1:], "--lr", 0.5).err
    gc.collect()  # a loaded model keeps its copy for as long as it lives, which a reference cycle may prolong
    assert not (tmp_path / "s3:").exists() and not any(scratch.iterdir())


def test_every_command_takes_a_url(s3, unbroken, tmp_path, cli):
    data = write_jsonl(tmp_path / "a.jsonl", DOCUMENTS[:3])
    s3.put(str(unbroken), "runs/b", recursive=True)
    assert cli("tag", "s3://runs/b/model", data, "--out", "s3://runs/out/a.jsonl").status == 0
    assert s3.cat_file("runs/out/a.jsonl").decode() == cli("tag", unbroken, data).out
    assert s3.find("runs/out") == ["runs/out/a.jsonl"]
    assert json.loads(cli("eval", "s3://runs/b", data, "--json").out)["positions"] > 0
    assert "file of the model" in cli("tag", "s3://runs/b", data, "--out", "s3://runs/b/model/model.json").err
    assert "is a folder" in cli("tag", "s3://runs/b", data, "--out", "s3://runs/out").err
    assert "s3://runs/b/model is a tagger" in cli("generate", "s3://runs/b").err
    assert "s3://runs/none does not exist" in cli("eval", "s3://runs/none", data).err
    s3.rm_file("runs/b/report.html")
    assert cli("report", "s3://runs/b/model").out == "s3://runs/b/report.html\n"
    assert b"40 steps" in s3.cat_file("runs/b/report.html")

    translator = FIXTURES / "v1-seq2seq" / "run"
    s3.put(str(translator / "model"), "runs/c", recursive=True)
    (lines := tmp_path / "a.txt").write_text("ab\n")
    assert cli("translate", "s3://runs/c", lines, "--out", "s3://runs/out/a.txt", "--beam", 1).status == 0
    assert s3.cat_file("runs/out/a.txt").count(b"\n") == 1

    model = longrnn.from_torch(state(), "s3://runs/d", alphabet=ALPHABET, classes=CLASSES)
    assert "s3://runs/d" in repr(model) and s3.exists("runs/d/model.safetensors")
    with pytest.raises(LongRNNError, match="s3://runs/d is in use"):
        longrnn.from_torch(state(), "s3://runs/d", alphabet=ALPHABET, classes=CLASSES)
    with pytest.raises(LongRNNError, match="s3://runs/d is not a run folder"):
        train("s3://runs/d")
    with pytest.raises(LongRNNError, match="model of init_from has 12"):
        train(tmp_path / "tuned", init_from="s3://runs/b", hidden_size=7)


def test_a_missing_bucket_is_refused_before_the_data_is_read_and_is_not_made(s3):
    documents = iter(DOCUMENTS)
    with pytest.raises(LongRNNError, match="s3://absent/run is in the bucket 'absent', which does not exist"):
        train("s3://absent/run", documents, task="tag")
    assert not s3.exists("absent") and len(list(documents)) > len(DOCUMENTS) // 2


def test_a_checkpoint_with_its_model_and_logs_takes_at_most_30_requests(s3, monkeypatch):
    requests = collections.Counter()
    steps = []
    send = AIOHTTPSession.send
    start = RemoteRun.start_publishing

    def counting(self, request):
        if steps:
            requests[steps[-1]] += 1
        return send(self, request)

    def publish(self, step):
        steps.append(step)
        start(self, step)
        self.finish_publishing()
        steps.append(None)

    monkeypatch.setattr(lease, "LEASE_SECONDS", 3000)  # its renewals go by time, and not by checkpoints
    monkeypatch.setattr(AIOHTTPSession, "send", counting)
    monkeypatch.setattr(RemoteRun, "start_publishing", publish)
    train("s3://runs/counted", valid_fraction=0, tensorboard=True)  # so each has a new model
    del requests[None]
    assert sorted(requests) == [10, 20, 30, 40] and max(requests.values()) <= 30


@pytest.mark.parametrize("failures", [2, 99])
def test_a_read_that_breaks_off_is_tried_again_but_not_for_ever(tmp_path, monkeypatch, failures):
    content = bytes(range(256)) * 4
    remote = locate(f"{RUN}/file")
    remote.write(content)
    left = [ClientPayloadError("Response payload is not completed")] * failures

    class Breaking(io.BytesIO):
        def read(self, size):
            if self.tell() > 500 and left:
                raise left.pop()
            return super().read(size)

    monkeypatch.setattr(remote_files, "_BLOCK_BYTES", 100)
    monkeypatch.setattr(remote_files, "_PAUSES", (0, 0, 0))
    monkeypatch.setattr(type(MEMORY), "open", lambda *_, **__: Breaking(content))
    if failures == 2:
        assert remote.download(tmp_path / "file") and (tmp_path / "file").read_bytes() == content
    else:
        with pytest.raises(RunError, match="could not be read: Response payload is not completed"):
            remote.download(tmp_path / "file")


def test_a_large_file_travels_in_bounded_memory_and_appears_only_whole(s3, tmp_path):
    content = np.random.default_rng(0).bytes(1 << 20)
    with (source := tmp_path / "large").open("wb") as file:
        file.writelines([content] * 80)
    remote = locate("s3://runs/large")
    remote.write(b"old")

    def forbid():
        raise RunError("no")

    with pytest.raises(RunError):
        Remote(remote.url, remote.system, remote.path, forbid).upload(source)
    assert remote.read() == b"old" and not s3.list_multipart_uploads("runs")
    tracemalloc.start()
    try:
        remote.upload(source)
        remote.download(tmp_path / "back")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert files.checksum(tmp_path / "back") == files.checksum(source)
    assert peak < 60 << 20, peak >> 20
    locate("s3://runs/twin").copy_from(remote, source)
    assert s3.size("runs/twin") == source.stat().st_size


def test_a_kill_after_any_request_leaves_a_whole_model_and_checkpoint(history, tmp_path, caplog):
    found = []
    for number, contents in enumerate(history):
        restore(contents)
        checkpoint, log, model = fetched()
        assert log >= checkpoint and (model or not checkpoint)
        if model:
            assert (
                model_folder.load(model_folder.find(copied(MEMORY, RUN, tmp_path / str(number)))).training["step"]
                == model
            )
        found.append((checkpoint, model))
    assert found == sorted(found) and {checkpoint for checkpoint, _ in found} == {0, 10, 20, 30}
    assert len({model for _, model in found}) > 2 and "damaged" not in caplog.text


def test_a_run_killed_inside_an_upload_resumes_to_the_same_bits(history, unbroken, tmp_path):
    restore(next(each for each in history if "/bucket/run/checkpoints/20/arrays.bin" in each))
    assert fetched()[0] == 10
    assert result(train(copied(MEMORY, RUN, tmp_path / "disk"))) == result(unbroken)
    assert result(copied(MEMORY, train(RUN), tmp_path / "bucket")) == result(unbroken)


def test_a_damaged_checkpoint_is_passed_over_and_with_none_the_model_is_kept(history, unbroken, tmp_path, caplog):
    restore(history[-1] | {"/bucket/run/checkpoints/30/arrays.bin": b"x"})
    assert fetched()[0] == 20 and f"{RUN}/checkpoints/30 is damaged" in caplog.text
    MEMORY.pipe_file(f"{RUN}/checkpoints/20/record/metadata", b'{"format_version": 99}')
    with pytest.raises(LongRNNError, match=f"{RUN}/checkpoints/20 has format version 99"):
        train(RUN)
    MEMORY.pipe_file(f"{RUN}/checkpoints/20/record/metadata", b"")
    assert result(copied(MEMORY, train(RUN), tmp_path / "run")) == result(unbroken)
    assert MEMORY.cat_file(f"{RUN}/model.earlier-1/model.json") == history[-1]["/bucket/run/model/model.json"]


def test_a_second_run_is_refused_while_the_first_is_alive_and_not_after_it(history, monkeypatch):
    restore(history[-1])
    monkeypatch.setattr(lease, "LEASE_SECONDS", 60)
    monkeypatch.setattr(lease, "_RENEWALS", 6000)
    monkeypatch.setattr(lease, "_LOOKS", 6000)
    with open_run(locate(RUN)) as first:
        first.take_over()
        before = objects()
        with pytest.raises(LongRNNError, match=f"Another process, on {socket.gethostname()}, is training in {RUN}"):
            train(RUN)
        assert objects() == before
        first.publish()
    assert not MEMORY.exists(f"{RUN}/{lease.LEASE}")
    assert train(RUN) and fetched()[0] == 40


@pytest.mark.parametrize("clock_ahead", [-1000, 0, 1000])
def test_a_killed_run_s_lease_runs_out_whatever_its_clock_said(history, monkeypatch, clock_ahead):
    left = json.dumps({"renewed_at": time.time() + clock_ahead}).encode()
    restore(history[-1] | {f"/bucket/run/{lease.LEASE}": left})
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.1)
    with open_run(locate(RUN)) as folder:
        folder.take_over()
        assert objects()["/bucket/run/.owner"] != history[-1]["/bucket/run/.owner"]


def test_a_run_that_stalled_for_longer_than_its_lease_is_replaced_and_stops(unbroken, tmp_path, monkeypatch):
    start = RemoteRun.start_publishing
    left = {}

    def stall(self, step):
        self.finish_publishing()
        if step == 30:
            monkeypatch.setattr(RemoteRun, "start_publishing", start)
            MEMORY.pipe_file(f"{RUN}/{lease.LEASE}", b'{"renewed_at": 0}')
            with open_run(locate(RUN)) as successor:
                successor.take_over()
            left.update(objects())
        start(self, step)

    monkeypatch.setattr(lease, "LEASE_SECONDS", 3000)
    monkeypatch.setattr(RemoteRun, "start_publishing", stall)
    with pytest.raises(RunError, match=f"has taken over the run in {RUN}"):
        train(RUN)
    assert objects() == left and fetched()[0] == 20
    assert result(copied(MEMORY, train(RUN), tmp_path / "run")) == result(unbroken)


def test_training_does_not_wait_for_a_slow_bucket_which_gets_the_latest_checkpoint(unbroken, tmp_path, monkeypatch):
    pipe_file = type(MEMORY).pipe_file
    start = RemoteRun.start_publishing
    uploading = threading.Event()
    trained = threading.Event()
    sent = []

    def slow(self, path, *arguments):
        if path.endswith("arrays.bin"):
            uploading.set()
            assert trained.wait(60)
            sent.append(Path(path).parent.name)
        pipe_file(self, path, *arguments)

    def publish(self, step):
        start(self, step)
        assert uploading.wait(60)
        if step == 40:
            trained.set()

    monkeypatch.setattr(type(MEMORY), "pipe_file", slow)
    monkeypatch.setattr(RemoteRun, "start_publishing", publish)
    assert result(copied(MEMORY, train(RUN), tmp_path / "run")) == result(unbroken)
    assert sent == ["10", "40"]


def test_a_released_run_resumes_in_a_bucket_and_its_many_objects_go(tmp_path, monkeypatch):
    fixture = FIXTURES / "with-corpus" / "lm"
    expected = json.loads((fixture / "expected.json").read_text())["next"]
    MEMORY.put(str(fixture / "run"), RUN, recursive=True)
    upload_every_checkpoint(monkeypatch)
    settings = {"config": fixture / "run" / "config.toml", "steps": expected["step"], "save_every": 10}
    model = longrnn.train(fixture / "data.txt", RUN, quiet=True, **settings)
    assert model.history[-1]["loss"] == pytest.approx(expected["loss"], rel=1e-3)
    assert len(MEMORY.find(f"{RUN}/checkpoints")) == 4


def test_no_file_in_a_bucket_quotes_the_data_as_those_on_a_disk_do(unbroken, history):
    def quoting(contents):
        return {Path(name).name for name, content in contents.items() if any(text in content for text in quotes)}

    stretch = json.loads((unbroken / "validation.json").read_text())["details"]["stretches"][0]
    excerpt = json.loads((unbroken / "plan.json").read_text())["excerpt"]
    quotes = [json.dumps(text)[1:-1].encode() for text in (stretch["text"], excerpt)] + [b"Worst stretches"]
    assert quoting(snapshot(unbroken)) >= {"validation.json", "plan.json", "metadata", "report.html"}
    assert "/bucket/run/report.html" in history[-1]
    assert not any(quoting(contents) or b'"text"' in b"".join(contents.values()) for contents in history)


def test_a_successor_gets_what_was_saved_while_it_started(history):
    restore(next(each for each in history if "/bucket/run/checkpoints/10/record/metadata" in each))
    with open_run(locate(RUN)) as folder:
        folder.fetch()
        restore(history[-1])
        folder.take_over()
        assert peek(folder.checkpoints)["progress"]["step"] == 30


def test_one_late_write_of_a_replaced_run_harms_no_model_and_leaves_a_checkpoint(history):
    restore(history[-1])
    _, _, model = fetched()
    writes = {item for contents in history for item in contents.items()} - set(history[-1].items())
    writes |= {(name, b"other") for name in history[-1] if "/checkpoints/30/" in name}
    for name, content in writes:
        restore(history[-1] | {name: content})
        checkpoint, _, found = fetched()
        assert found == model and checkpoint >= 20, name


def test_a_reader_gets_a_whole_model_while_it_is_being_replaced(unbroken, tmp_path, monkeypatch):
    remote = locate(f"{RUN}/model")
    remote_model.send(unbroken / "model", remote)
    download = Remote.download

    def replace_in_between(self, target):
        monkeypatch.setattr(Remote, "download", download)
        found = download(self, target)
        remote_model.send(FIXTURES / "v1-tag" / "run" / "model", remote)
        return found

    monkeypatch.setattr(Remote, "download", replace_in_between)
    assert remote_model.fetch(remote, tmp_path / "model") and model_folder.is_whole(tmp_path / "model")


def test_checkpoints_upload_in_the_background_and_a_failure_is_clear(monkeypatch, unbroken, tmp_path):
    pipe_file = type(MEMORY).pipe_file
    threads = set()

    def failing(self, path, *arguments):
        if "/checkpoints/" in path:
            threads.add(threading.current_thread())
        if "/checkpoints/20/" in path or path.endswith("/tagged.jsonl"):
            raise ConnectionError("the line is down")
        pipe_file(self, path, *arguments)

    upload_every_checkpoint(monkeypatch)
    monkeypatch.setattr(type(MEMORY), "pipe_file", failing)
    with pytest.raises(RunError, match=f"{RUN}/checkpoints/20/.* the line is down.*same command"):
        train(RUN)
    assert fetched()[0] == 10 and threading.current_thread() not in threads
    model = longrnn.load(unbroken)
    with pytest.raises(RunError, match="it is kept in") as failure:
        model.tag_files(write_jsonl(tmp_path / "a.jsonl", DOCUMENTS[:3]), "memory://bucket/tagged.jsonl")
    assert Path(str(failure.value).partition("kept in ")[2].rstrip(".")).read_text().count("\n") == 3


@pytest.mark.parametrize(
    ("url", "part"),
    [("s4://b/run", "not known: s4"), ("s4:/b/run", "not known: s4"), ("az://b/run", "Install adlfs")],
)
def test_a_scheme_that_cannot_be_opened_is_refused_first(cli, tmp_path, monkeypatch, url, part):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "adlfs", None)
    commands = [
        ("train", "absent", "--out", url),
        ("train", "absent", "--out", "run", "--init-from", url),
        ("plan", "absent", "--out", url),
        ("tag", url, "absent"),
        ("tag", "absent", "absent", "--out", url),
        ("report", url),
        ("demo", "--out", url),
    ]
    for command in commands:
        outcome = cli(*command)
        assert (outcome.status, part in outcome.err) == (2, True), (command, outcome.err)
    assert [path.name for path in tmp_path.iterdir()] == ["scratch"]


def test_a_file_url_is_a_path_and_a_path_needs_no_fsspec(unbroken, tmp_path):
    assert locate(f"file://{unbroken}") == locate(Path(f"file://{unbroken}")) == unbroken
    data = write_jsonl(tmp_path / "a.jsonl", DOCUMENTS)
    run = shutil.copytree(unbroken, tmp_path / "run")
    code = "import sys; from longrnn.cli import main; print(main(sys.argv[1:]), 'fsspec' in sys.modules)"
    outcome = run_python("-c", code, "train", data, "--out", run, *flags(SETTINGS), "--steps", 41)
    assert outcome.stdout == "0 False\n", outcome.stderr


def test_a_mount_that_cannot_rename_folders_is_refused_before_the_first_step(tmp_path, monkeypatch):
    rename = Path.rename

    def files_only(self, target):
        if self.is_dir():
            raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", files_only)
    with pytest.raises(LongRNNError, match=r"cannot rename folders.*gs://bucket/run"):
        train(tmp_path / "run")
    assert {path.name for path in (tmp_path / "run").iterdir()} <= {".lock"}


def test_a_killed_process_s_working_copy_is_removed_and_a_live_one_s_is_not():
    code = (
        "import os, longrnn.system.files as f\nwith f.scratch_folder() as p: print(p, end='', flush=True); os._exit(0)"
    )
    with files.scratch_folder() as live:
        left = Path(run_python("-c", code).stdout)
        assert left.name == "files" and left.is_dir()
        with files.scratch_folder():
            assert live.is_dir() and not left.exists()
