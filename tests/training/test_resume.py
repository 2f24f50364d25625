import json
import shutil
import signal

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError
from longrnn.training import checkpoints
from longrnn.training.run_folder import RunFolder
from tests.support import TINY, flags, metrics, run_python, snapshot, toy_documents, weights, write_jsonl

DOCUMENTS = [*toy_documents(40), *toy_documents(1, 1, (100, 101))]
SETTINGS = TINY | {"dropout": 0.3, "lookahead": 3, "eval_every": 10}

KILL = """
import os, sys
from longrnn.cli import main
from longrnn.training import checkpoints, optimiser
number, where, at = map(int, sys.argv[1:4])
apply, sync_tree = optimiser.Updater.apply, checkpoints.sync_tree

def apply_or_die(self, weights, totals, count, step):
    if where == 0 and step == at:
        os.kill(os.getpid(), number)
    return apply(self, weights, totals, count, step)

def sync_or_die(folder):
    if where == 1 and (folder / str(at)).exists():
        os.kill(os.getpid(), number)
    sync_tree(folder)

optimiser.Updater.apply, checkpoints.sync_tree = apply_or_die, sync_or_die
sys.exit(main(sys.argv[4:]))
"""


def train(out, data=DOCUMENTS, **changes):
    longrnn.train(data, out, quiet=True, **SETTINGS | {"steps": 40} | changes)
    return out


def final_state(run):
    """Covers the weights, the optimiser, the carries, the look-ahead and the best model."""
    record = json.loads((run / "checkpoints" / "40" / "record" / "metadata").read_text())
    progress = record["progress"]
    return record["arrays_sha256"], progress["best"], progress["worse"], (run / "model" / "model.json").read_text()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run = train(tmp_path_factory.mktemp("unbroken") / "run")
    assert metrics(run)[-1]["epoch"] == 2
    return run


@pytest.mark.parametrize(
    ("number", "in_save", "at", "status"),
    [(signal.SIGKILL, 0, 17, -9), (signal.SIGKILL, 1, 21, -9), (signal.SIGTERM, 0, 31, 143)],
)
def test_a_killed_run_resumes_to_the_same_bits(unbroken, tmp_path, number, in_save, at, status):
    data, run = write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), tmp_path / "run"
    command = ["train", data, "--out", run, *flags(SETTINGS | {"steps": 40, "save_every": 7})]
    killed = run_python("-c", KILL, int(number), in_save, at, *command)
    assert killed.returncode == status, killed.stderr
    assert (run / "checkpoints" / ("32" if status == 143 else "7")).exists()
    assert final_state(train(run, data)) == final_state(unbroken)
    assert [(row["step"], row["loss"]) for row in metrics(run)] == [
        (row["step"], row["loss"]) for row in metrics(unbroken)
    ]


def test_raising_a_limit_continues_to_the_same_bits_from_moved_folders(unbroken, tmp_path):
    train(tmp_path / "a", iter(DOCUMENTS), steps=17).rename(tmp_path / "b")
    assert final_state(train(tmp_path / "b", write_jsonl(tmp_path / "moved.jsonl", DOCUMENTS))) == final_state(unbroken)


def test_a_state_saved_in_several_parts_resumes_to_the_same_bits(unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_PART_BYTES", 20_000)
    assert (train(tmp_path, steps=17) / "checkpoints" / "17" / "more-0").is_dir()
    assert final_state(train(tmp_path)) == final_state(unbroken)


def test_validating_more_often_changes_no_weight(tmp_path):
    runs = [train(tmp_path / str(every), eval_every=every, metric="loss", steps=12) for every in (1, 1000)]
    assert json.loads((runs[0] / "model" / "model.json").read_text())["training"]["step"] == 12
    np.testing.assert_equal(*map(weights, runs))


def test_a_damaged_checkpoint_and_corpus_are_replaced(unbroken, tmp_path, cli):
    run = train(tmp_path / "run", steps=20)
    largest = max((run / "checkpoints" / "20" / "arrays").rglob("d/*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:50] + b"damage" * 20 + largest.read_bytes()[170:])
    (run / "corpus" / "train.targets").write_bytes(b"")
    result = cli("train", write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), "--out", run, *flags(SETTINGS), "--steps", 40)
    assert "20 is damaged" in result.err and "Resuming from step 10" in result.err
    assert final_state(run) == final_state(unbroken)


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
        ({"hidden_size": 13}, "--hidden-size was 12 and is now 13"),
        ({"lr": 0.5, "seed": 1}, "--lr was 0.01 and is now 0.5; --seed was 0 and is now 1"),
        (
            {"data": [*DOCUMENTS[:-1], Document(DOCUMENTS[-1].content[::-1], DOCUMENTS[-1].spans)]},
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


def test_two_runs_cannot_share_a_folder(unbroken):
    with RunFolder(unbroken).locked(), pytest.raises(LongRNNError, match="Another process"):
        train(unbroken, steps=50)


def test_a_newer_checkpoint_is_refused_and_left_alone(unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "run")
    path = run / "checkpoints" / "40" / "record" / "metadata"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(LongRNNError, match=r"format version 99.*Upgrade"):
        train(run, steps=50)
    assert path.exists()
