import itertools
import json
import os
import shutil
import signal
import time

import numpy as np
import pytest

from longrnn import Document, LongRNNError
from longrnn.hardware import platforms
from longrnn.runtime.engine import Engine
from longrnn.storage.checkpoint_folder import saved_steps
from longrnn.tasks.tag.task import Tagging
from longrnn.training import planner
from longrnn.training.bursts import Staged
from tests.support import flags, run_python, snapshot, weights, write_jsonl
from tests.training.runs import DOCUMENTS, SETTINGS, SIGNAL_AT_STEP, before_updates, final_state, losses, train

KILL_IN_FILES = """
import itertools, os, sys
from longrnn.cli import main
calls = itertools.count(1)

def counted(call):
    return lambda *a, **k: os.kill(os.getpid(), 9) if next(calls) == int(sys.argv[1]) else call(*a, **k)

os.fsync, os.rename, os.replace, os.rmdir = map(counted, (os.fsync, os.rename, os.replace, os.rmdir))
main(sys.argv[2:])
"""


def test_a_killed_run_resumes_to_the_same_bits(unbroken, tmp_path):
    data, run = write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), tmp_path / "run"
    command = ["train", data, "--out", run, *flags(SETTINGS | {"steps": 40, "save_every": 7})]
    killed = run_python("-c", SIGNAL_AT_STEP, int(signal.SIGKILL), 17, *command)
    assert killed.returncode == -9, killed.stderr
    assert (run / "checkpoints" / "7").exists()
    assert final_state(train(run, data)) == final_state(unbroken)
    assert losses(run) == losses(unbroken)


def test_a_terminated_run_saves_its_step_and_resumes_to_the_same_bits(unbroken, tmp_path, cli, monkeypatch):
    data, run = write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), tmp_path / "run"
    before_updates(monkeypatch.setattr, lambda step: step == 31 and signal.raise_signal(signal.SIGTERM))
    assert cli("train", data, "--out", run, *flags(SETTINGS), "--steps", 40).status == 143
    assert (run / "checkpoints" / "32").exists()
    assert final_state(train(run, data)) == final_state(unbroken)
    assert losses(run) == losses(unbroken)


def test_raising_a_limit_continues_to_the_same_bits_from_moved_folders(unbroken, tmp_path):
    train(tmp_path / "a", iter(DOCUMENTS), steps=17).rename(tmp_path / "b")
    assert final_state(train(tmp_path / "b", write_jsonl(tmp_path / "moved.jsonl", DOCUMENTS))) == final_state(unbroken)


def test_weights_too_large_to_copy_are_saved_in_place(unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr(platforms.Cpu, "saves_a_copy", lambda *_: False)
    train(tmp_path, steps=17, save_every=1)
    assert final_state(train(tmp_path)) == final_state(unbroken)


def test_validating_more_often_changes_no_weight(tmp_path):
    runs = [train(tmp_path / str(every), eval_every=every, metric="loss", steps=12) for every in (1, 1000)]
    assert json.loads((runs[0] / "model" / "model.json").read_text())["training"]["step"] == 12
    np.testing.assert_equal(*map(weights, runs))


def test_a_run_resumes_under_another_split_and_says_so(unbroken, tmp_path, cli):
    run, data = train(tmp_path / "run", steps=17), write_jsonl(tmp_path / "a.jsonl", DOCUMENTS)
    result = cli("train", data, "--out", run, *flags(SETTINGS), "--steps", 40, "--window", 8, "--memory", "20GiB")
    assert "only to rounding" in result.err and "split" in result.err
    for name, expected in weights(unbroken).items():
        np.testing.assert_allclose(weights(run)[name], expected, atol=1e-5)


def test_a_finished_run_says_so_and_stays_as_it_is(unbroken, tmp_path, cli):
    before = snapshot(unbroken)
    result = cli(
        "train", write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), "--out", unbroken, "--config", unbroken / "config.toml"
    )
    assert (result.status, "already finished" in result.err) == (0, True)
    assert snapshot(unbroken) == before


def test_a_lost_model_is_written_again_from_the_checkpoint(unbroken, tmp_path):
    shutil.copytree(unbroken, tmp_path / "run", ignore=shutil.ignore_patterns("model"))
    assert final_state(train(tmp_path / "run")) == final_state(unbroken)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden_size": 13}, "hidden_size was 12 and is now 13"),
        ({"lr": 0.5, "seed": 1}, "lr was 0.01 and is now 0.5; seed was 0 and is now 1"),
        (
            {"data": [*DOCUMENTS[:-1], Document(DOCUMENTS[-1].content.swapcase(), DOCUMENTS[-1].spans)]},
            "training data has changed",
        ),
        ({"valid": DOCUMENTS[:3]}, "validation data has changed"),
    ],
)
def test_changed_settings_or_data_are_refused(unbroken, changes, message):
    before = snapshot(unbroken)
    with pytest.raises(LongRNNError, match=message):
        train(unbroken, **changes)
    assert snapshot(unbroken) == before


def test_a_run_keeps_the_defaults_that_it_began_with(unbroken, tmp_path, monkeypatch):
    train(tmp_path, steps=17)
    monkeypatch.setattr(Tagging, "defaults", lambda *_: {"lr": 0.5, "layers": 3, "metric": "loss"})
    assert final_state(train(tmp_path)) == final_state(unbroken)


def test_saves_also_come_by_the_clock(tmp_path):
    run = train(tmp_path, steps=5, save_every=1000, save_minutes=1e-9)
    assert saved_steps(run / "checkpoints") == [4, 5]


@pytest.mark.parametrize(
    ("owner", "name", "call"), [(Staged, "gradient", 30), (Engine, "run", 2)], ids=["update", "validation"]
)
def test_a_signal_abandons_long_work_and_the_run_resumes_to_the_same_bits(
    unbroken, tmp_path, tmp_path_factory, monkeypatch, owner, name, call
):
    if owner is Staged:  # which is how long updates are taken
        monkeypatch.setattr(planner, "LONG_UPDATE_SECONDS", 0)
        unbroken = train(tmp_path_factory.mktemp("staged"))
    original, calls = getattr(owner, name), itertools.count(1)

    def endless(*arguments):
        result = original(*arguments)
        if next(calls) == call:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(30)
            pytest.fail("the work was not abandoned")
        return result

    monkeypatch.setattr(owner, name, endless)
    with pytest.raises(KeyboardInterrupt, match=f"saved at step {29 if owner is Staged else 20}") as stop:
        train(tmp_path)
    assert stop.value.exit_status == 130
    assert final_state(train(tmp_path)) == final_state(unbroken)
    assert losses(tmp_path) == losses(unbroken)


@pytest.mark.slow
def test_kills_at_random_moments_change_no_bit(unbroken, tmp_path):
    """After a seeded number of the calls that put files in place, from the first of start-up on."""
    data, run = write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), tmp_path / "run"
    command = ["train", data, "--out", run, *flags(SETTINGS | {"steps": 40, "save_every": 3})]
    for calls in np.random.default_rng(0).integers([1, 30], [10, 100]):
        assert run_python("-c", KILL_IN_FILES, calls, *command).returncode == -9
    assert final_state(train(run, data)) == final_state(unbroken)
    assert losses(run) == losses(unbroken)
