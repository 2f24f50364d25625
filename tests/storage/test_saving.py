"""Writing a checkpoint and a model: what is stored, which thread does it, and what a failure leaves."""

import errno
import fcntl
import os
import threading

import jax.numpy as jnp
import numpy as np
import pytest

from longrnn.errors import RunError
from longrnn.storage import checkpoints, model_folder
from longrnn.storage.checkpoint_folder import saved_steps
from longrnn.system import files
from tests.training.runs import final_state, train


def test_arrays_of_any_dtype_shape_and_layout_come_back_as_they_were(tmp_path):
    matrix = np.arange(6, dtype=np.float32).reshape(2, 3)
    arrays = {
        "transposed": matrix.T,
        "strided": matrix[:, ::2],
        "scalar": np.int64(7),
        "empty": np.zeros((0, 3), np.int32),
        "flags": matrix > 2,
        "bfloat16": matrix.astype(jnp.bfloat16),
        "complex": matrix * 1j,
    }
    checkpoints.write(tmp_path, 5, arrays, {"note": 1, "setup": {"device": "cpu"}})
    found, record = checkpoints.latest(tmp_path)
    assert record["note"] == 1 and found.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def test_no_step_waits_for_the_disk(tmp_path, monkeypatch):
    threads = []
    for module, name in ((checkpoints, "write"), (model_folder, "save")):
        write = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *a, write=write: (threads.append(threading.current_thread()), write(*a))
        )
    train(tmp_path, steps=20)
    assert len(threads) >= 4 and threading.current_thread() not in threads


def test_a_callback_finds_the_model_of_its_row(tmp_path):
    steps = []

    def look(row):
        steps.append(model_folder.load(tmp_path / "model").training["step"])

    train(tmp_path, valid_fraction=0, callbacks=[look])
    assert steps == [10, 20, 30, 40]


@pytest.mark.parametrize(
    ("step", "kept", "message"), [(10, [], "There is no checkpoint yet"), (30, [10, 20], "step 20 is whole")]
)
def test_a_full_disk_says_what_is_kept_and_leaves_nothing_running(unbroken, tmp_path, monkeypatch, step, kept, message):
    def sync(path):
        if path.name == f".{step}.partial":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = set(threading.enumerate())
    with monkeypatch.context() as patch, pytest.raises(RunError, match=f"No space left.*{message}.*same command"):
        patch.setattr(files, "sync", sync)
        train(tmp_path)
    assert saved_steps(tmp_path / "checkpoints") == kept and not list(tmp_path.glob("checkpoints/.*"))
    assert not [thread for thread in set(threading.enumerate()) - before if thread.name.startswith("longrnn")]
    assert final_state(train(tmp_path)) == final_state(unbroken)


@pytest.mark.parametrize("supported", [True, False])
def test_on_macos_files_are_flushed_past_the_drive_s_cache_where_the_file_system_can(tmp_path, monkeypatch, supported):
    calls = []

    def full_sync(descriptor, command):
        calls.append(command)
        if not supported:
            raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    files.write_json(tmp_path / "a.json", {})
    assert calls == ([51] if supported else [51, "fsync"]) * 2  # the file, and then its folder


def test_what_kills_have_left_of_other_checkpoints_is_removed(tmp_path):
    (tmp_path / ".3.partial" / "record").mkdir(parents=True)
    for step in (1, 2, 4, 4):
        checkpoints.write(tmp_path, step, {"a": np.ones(3)}, {})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["2", "4"]
