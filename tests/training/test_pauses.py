"""When a run waits, validates and saves."""

import itertools
import math
import signal
from types import SimpleNamespace

import numpy as np
import optax
import pytest

import longrnn
from longrnn import fitting
from longrnn.config import Stopping
from longrnn.storage.checkpoint_folder import saved_steps
from longrnn.tasks.tag.train import TagLearner
from longrnn.training import loop
from longrnn.training.bursts import Fused
from longrnn.training.own_schedule import OwnSchedule
from longrnn.training.stopping import Limits
from tests.support import metrics, weights
from tests.training.runs import DOCUMENTS, SETTINGS, before_updates, final_state, losses, train

LANES = SimpleNamespace(steps_per_epoch=70, epoch=lambda step: step // 70)


def validations(settings, count):
    limits = Limits.of(settings, LANES, 1000, 10)
    return list(itertools.accumulate(range(count), lambda step, _: limits.next_validation(step), initial=0))[1:]


def test_default_validations_thin_out_as_the_steps_double_and_chosen_ones_do_not():
    assert validations(Stopping(), 64) == [*range(100, 3200, 100), *range(3200, 6400, 200), *range(6400, 12801, 400)]
    assert validations(Stopping(eval_every=100), 64) == list(range(100, 6401, 100))


@pytest.mark.parametrize(("settings", "left"), [({"epochs": 2}, 20), ({"steps": 125}, 5), ({"epochs": 3}, 50)])
def test_a_burst_ends_at_a_limit(settings, left):
    assert Limits.of(Stopping(**settings), LANES, 1000, 10).steps_left(120, 50) == left


@pytest.mark.parametrize(("seconds", "least_waits"), [(1e9, 5), (0, 40)])
def test_the_host_waits_once_a_burst_whose_length_changes_no_bit(unbroken, tmp_path, monkeypatch, seconds, least_waits):
    waits, fetch = [], Fused.metrics
    monkeypatch.setattr(loop, "_BURST_SECONDS", seconds)
    monkeypatch.setattr(Fused, "metrics", lambda self: waits.append(1) or fetch(self))
    train(tmp_path, save_minutes=1000)
    assert (final_state(tmp_path), losses(tmp_path)) == (final_state(unbroken), losses(unbroken))
    assert least_waits <= len(waits) <= least_waits + 2  # a shard may end between two pauses


@pytest.mark.parametrize("blind", [0.0, math.nan, None])
def test_a_metric_that_cannot_tell_models_apart_leaves_the_choice_to_the_loss(blind):
    limits = Limits.of(Stopping(metric="kappa"), LANES, 1000, 10)
    early, late = ({"kappa": blind, "loss": loss} for loss in (2.0, 1.0))
    assert limits.is_better(late, early) and not limits.is_better(early, late)
    assert limits.is_better({"kappa": 0.5, "loss": 3.0}, late)


def test_of_models_with_the_same_scores_the_last_is_kept(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(TagLearner, "scores", lambda *_: {"loss": 0.0, "f1": 1.0})
    monkeypatch.setattr(fitting, "write_report", lambda _: None)
    assert longrnn.load(train(tmp_path, metric="f1")).scores["step"] == 40
    assert "still improving" not in caplog.text


def test_fast_validations_share_their_saves_and_keep_the_same_model(tmp_path, monkeypatch):
    def run(name, seconds):
        monkeypatch.setattr(loop, "_SECONDS_BETWEEN_SAVES", seconds)
        return train(tmp_path / name, steps=170, eval_every=None)

    often, seldom = run("often", 0), run("seldom", 1e9)
    assert [saved_steps(each / "checkpoints") for each in (often, seldom)] == [[150, 170], [50, 170]]
    np.testing.assert_equal(weights(often), weights(seldom))


def test_a_stopped_run_writes_the_best_model_that_it_had_held_back(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_SAVES", 1e9)
    before_updates(monkeypatch.setattr, lambda step: step == 110 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        longrnn.train(
            DOCUMENTS, tmp_path, quiet=True, **SETTINGS | {"eval_every": None, "steps": 170, "metric": "loss"}
        )
    best = min(metrics(tmp_path), key=lambda row: row["valid_loss"])
    assert longrnn.load(tmp_path).scores["step"] == best["step"] == 100


def test_a_schedule_of_optax_is_compiled_and_any_other_is_called_for_each_step():
    asked = []
    cosine = optax.warmup_cosine_decay_schedule(0, 0.1, 5, 30)
    joined = optax.join_schedules([cosine, lambda step: asked.append(step) or 0.5], [1000])
    steps = np.arange(3, 40)
    compiled, called = (OwnSchedule(schedule).rates(steps) for schedule in (cosine, joined))
    np.testing.assert_allclose(compiled, called, atol=1e-7)
    assert asked == (steps - 1000).tolist() and OwnSchedule(cosine)._vectorised
