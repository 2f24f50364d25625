import itertools
import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import longrnn
from longrnn import LongRNNError
from longrnn.runtime import structure
from longrnn.storage import checkpoints
from longrnn.storage.checkpoint_folder import peek
from longrnn.storage.run_folder import RunFolder
from longrnn.training import truncated
from longrnn.training.gather import Cue
from tests.stored import FIXTURES
from tests.support import flags, metrics, snapshot, weights, write_jsonl
from tests.training.runs import DOCUMENTS, SETTINGS, final_state, losses, train


@pytest.fixture(scope="module")
def halfway(tmp_path_factory):
    return train(tmp_path_factory.mktemp("halfway") / "run", steps=20)


@pytest.fixture
def run(halfway, tmp_path):
    return shutil.copytree(halfway, tmp_path / "run")


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("source", [None, "with-corpus/in-parts/run/checkpoints/303"], ids=["today's", "Orbax's"])
def test_any_damage_to_a_checkpoint_is_noticed_or_changes_nothing(halfway, tmp_path, capfd, source):
    whole = shutil.copytree(halfway / "checkpoints", tmp_path / "whole")
    if source:
        shutil.rmtree(whole / "20")
        shutil.copytree(FIXTURES / source, whole / "20")
    expected = checkpoints.latest(whole)
    names = [path.relative_to(whole) for path in (whole / "20").rglob("*") if path.is_file() and path.stat().st_size]
    damages = itertools.cycle([flip, lambda path: path.write_bytes(path.read_bytes()[:-9]), lambda path: path.unlink()])
    noticed = 0
    for number, (name, damage) in enumerate(zip(names if source else names * 3, damages, strict=False)):
        folder = shutil.copytree(whole, tmp_path / str(number))
        damage(folder / name)
        found = checkpoints.latest(folder)
        if (folder / "20.damaged-1").is_dir():
            assert found[1]["progress"]["step"] == 10, name
            noticed += 1
        else:  # Orbax wrote files that are not needed
            np.testing.assert_equal(found, expected)
    assert noticed >= 6 and "Traceback" not in capfd.readouterr().err


def test_a_damaged_checkpoint_corpus_and_log_are_replaced(unbroken, run, tmp_path, cli):
    flip(run / "checkpoints" / "20" / "arrays.bin")
    flip(run / "corpus" / "train.targets")
    (run / "metrics.jsonl").write_bytes((run / "metrics.jsonl").read_bytes()[:-20])
    result = cli("train", write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), "--out", run, *flags(SETTINGS), "--steps", 40)
    assert "20 is damaged" in result.err and "Resuming from step 10" in result.err
    assert (final_state(run), losses(run)) == (final_state(unbroken), losses(unbroken))


def test_with_no_whole_checkpoint_training_starts_again_and_the_model_is_kept(unbroken, halfway, run):
    for path in run.glob("checkpoints/*/record/metadata"):
        path.write_bytes(b"")
    assert final_state(train(run)) == final_state(unbroken)
    assert longrnn.load(run / "model.earlier-1").labels
    assert (run / "model.earlier-1" / "model.json").read_text() == (halfway / "model" / "model.json").read_text()


def test_a_newer_checkpoint_is_refused_and_left_alone(run):
    path = run / "checkpoints" / "20" / "record" / "metadata"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(LongRNNError, match=r"format version 99.*Upgrade"):
        train(run)
    assert path.exists()


def test_two_runs_cannot_share_a_folder(run):
    with RunFolder(run).locked(), pytest.raises(LongRNNError, match="Another process"):
        train(run)


ON_A_SMALL_DISK = """
import shutil, subprocess, sys
from pathlib import Path
from longrnn.cli import main
disk, run = map(Path, sys.argv[1:3])
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", disk], check=True)
shutil.copytree(run, disk / "run")
for spare in (0, 20, 48, None):  # in KiB: too little for the settings, the model and a checkpoint
    (disk / "filler").write_bytes(b"")
    if spare is None:
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    else:
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 1024 * spare))
    print(main([*sys.argv[3:], "--out", str(disk / "run")]))
shutil.rmtree(run)
shutil.copytree(disk / "run", run)
"""


def test_a_full_disk_and_a_read_only_one_leave_the_last_state_whole(unbroken, run, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "mount", "-t", "tmpfs", "none", disk]).returncode:
        pytest.skip("a small disk cannot be mounted here")
    command = "train", write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), *flags(SETTINGS | {"steps": 40})
    result = subprocess.run(
        [*private, sys.executable, "-c", ON_A_SMALL_DISK, disk, run, *command], capture_output=True, text=True
    )
    assert result.stdout.split() == ["1"] * 4, result.stderr
    assert result.stderr.count("run the same command again") == 4 and "Traceback" not in result.stderr
    assert "No space left" in result.stderr and "Read-only" in result.stderr
    assert peek(run / "checkpoints")["progress"]["step"] == 20 and longrnn.load(run).labels
    assert (final_state(train(run)), losses(run)) == (final_state(unbroken), losses(unbroken))


def spoil(monkeypatch, steps):
    """These steps get a gradient and carries that are not finite."""
    original = truncated._gradient

    def gradient(*arguments):
        *static, params, carries, data, cue = arguments
        spoilt = jax.numpy.isin(Cue.unpacked(cue).step, np.array(list(steps)))
        return original(
            *static, jax.tree.map(lambda x: x * jax.numpy.where(spoilt, np.nan, 1), params), carries, data, cue
        )

    monkeypatch.setattr(truncated, "_gradient", gradient)
    monkeypatch.setattr(structure, "_programs_of", lambda *_: {})  # so that no other test gets these programs


def test_a_step_that_is_not_finite_changes_no_weight_and_spoils_no_later_step(halfway, run, monkeypatch, caplog):
    def last_weights(run):
        arrays = checkpoints.latest(run / "checkpoints")[0]
        assert all(np.isfinite(array).all() for array in arrays.values())
        return {name: array for name, array in arrays.items() if name.startswith("weights")}

    spoil(monkeypatch, {20, 21, 22, 27})
    np.testing.assert_equal(last_weights(train(run, steps=22)), last_weights(halfway))
    rows = metrics(train(run))
    assert [row["skipped_steps"] for row in rows] == [0, 0, 2, 4, 4]
    assert rows[-1]["valid_loss"] < rows[1]["valid_loss"]
    assert "not finite: 4 steps" in caplog.text


def test_steps_that_stay_not_finite_end_the_run_with_its_last_good_state(halfway, run, monkeypatch):
    spoil(monkeypatch, range(23, 1000))
    before = snapshot(run / "checkpoints")
    with pytest.raises(LongRNNError, match=r"diverged.*last 20 steps.*`lr`") as failure:
        train(run, steps=1000)
    assert (failure.value.exit_status, snapshot(run / "checkpoints")) == (1, before)
    np.testing.assert_equal(weights(run), weights(halfway))
