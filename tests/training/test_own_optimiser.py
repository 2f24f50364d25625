"""Optax transformations and schedules as arguments of `train`."""

import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import longrnn
from longrnn import LongRNNError
from longrnn.config import Optimiser
from longrnn.own_code import OwnCode
from longrnn.runtime.budget import tree_bytes
from longrnn.runtime.sharding import Devices
from longrnn.storage.checkpoints import named_arrays
from longrnn.training.fingerprints import Fingerprint, check_resume
from longrnn.training.optimiser import Updater
from longrnn.training.own_schedule import OwnSchedule
from tests.support import metrics, snapshot
from tests.training.runs import DOCUMENTS, SETTINGS, compilations, final_state, losses, train
from tests.training.tasks import applied

SCHEDULE = optax.cosine_decay_schedule(0.01, 50)
OWN = {"optimizer": optax.lion, "lr": SCHEDULE}
SHAPES = {"matrix": jax.ShapeDtypeStruct((3, 5), np.float32), "bias": jax.ShapeDtypeStruct((5,), np.float32)}


@pytest.fixture(scope="module")
def lion(tmp_path_factory):
    return train(tmp_path_factory.mktemp("lion") / "run", **OWN)


def random_arrays(seed):
    rng = np.random.default_rng(seed)
    return {name: jnp.array(rng.normal(size=each.shape), each.dtype) for name, each in SHAPES.items()}


def updater_of(**code):
    return Updater(Optimiser(clip_norm=0), Devices(1), SHAPES, OwnCode(**code))


TRANSFORMATIONS = {
    "no state": optax.sgd(0.1),
    "bfloat16 moments": optax.lion(0.1, mu_dtype=jnp.bfloat16),
    "factored moments": optax.adafactor(0.1, min_dim_size_to_factor=2),
    "a random key": optax.noisy_sgd(0.1, key=jax.random.key(0)),
    "accumulation": optax.MultiSteps(optax.adam(0.1), 2),
    "the weights as state": optax.contrib.schedule_free_adamw(0.1),
    "the loss": optax.chain(optax.sgd(0.1), optax.contrib.reduce_on_plateau(patience=1)),
    "frozen weights": optax.partition(
        {"matrix": optax.adam(0.1), "bias": optax.set_to_zero()}, lambda p: {n: n for n in p}
    ),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_updates_match_a_plain_optax_loop_though_the_state_is_saved_and_restored_between_them(name):
    transformation = TRANSFORMATIONS[name]
    updater = updater_of(optimizer=transformation)
    weights = updater.initial(random_arrays(0))
    params = random_arrays(0)
    state = transformation.init(params)
    update = jax.jit(transformation.update)
    for step in range(4):
        updates, state = update(random_arrays(step + 1), state, params, value=jnp.float32(step))
        params = optax.apply_updates(params, updates)
        summed = (jnp.float32(2 * step), optax.tree.scale(2, random_arrays(step + 1)))
        weights = applied(updater, weights, summed, 2, step)
        weights = updater.restored(jax.tree.map(np.array, weights))
    for part in SHAPES:
        np.testing.assert_allclose(weights["params"][part], params[part], atol=1e-5)
    kept = [array.nbytes for part, array in named_arrays(weights).items() if part.startswith("optimiser")]
    assert list(map(tree_bytes, updater.shapes["optimiser"])) == kept


def test_a_stopped_run_resumes_to_the_same_bits(lion, tmp_path):
    train(tmp_path, steps=20, **OWN)
    assert final_state(train(tmp_path, **OWN)) == final_state(lion)
    assert losses(tmp_path) == losses(lion)


@pytest.mark.slow
def test_a_state_with_keys_and_bfloat16_resumes_to_the_same_bits_and_shows_its_rate(tmp_path):
    rule = optax.inject_hyperparams(optax.lion, static_args="mu_dtype")(SCHEDULE, mu_dtype=jnp.bfloat16)
    chain = optax.chain(optax.add_noise(1e-4, 0.5, key=jax.random.key(1)), rule)
    unbroken = train(tmp_path / "a", optimizer=chain)
    train(tmp_path / "b", optimizer=chain, steps=17)
    assert final_state(train(tmp_path / "b", optimizer=chain)) == final_state(unbroken)
    assert metrics(unbroken)[-1]["lr"] == pytest.approx(float(SCHEDULE(39)))


def test_the_run_learns_and_records_its_rates_and_its_code(lion):
    rows = metrics(lion)
    assert rows[-1]["valid_loss"] < rows[0]["valid_loss"]
    assert [row["lr"] for row in rows] == pytest.approx([float(SCHEDULE(step)) for step in (9, 19, 29, 39)])
    assert json.loads((lion / "plan.json").read_text())["settings"]["optimizer"].startswith("own (lion")
    assert "adamw" not in (lion / "config.toml").read_text()


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"optimizer": lambda rate: optax.lion(rate, b1=0.8)}, "optimizer has changed"),
        ({"lr": optax.cosine_decay_schedule(0.01, 60)}, "lr has changed"),
        ({"optimizer": "adamw"}, "the optimiser has changed"),
        ({"lr": 0.01}, "the schedule has changed"),
    ],
)
def test_a_resume_with_other_code_is_refused_and_changes_nothing(lion, tmp_path, changes, named):
    run = shutil.copytree(lion, tmp_path / "run")
    before = snapshot(run)
    with pytest.raises(LongRNNError, match=named):
        train(run, steps=50, **OWN | changes)
    assert snapshot(run) == before


def test_a_run_of_the_built_in_optimiser_does_not_resume_with_another(unbroken, tmp_path):
    with pytest.raises(LongRNNError, match="the optimiser has changed"):
        train(shutil.copytree(unbroken, tmp_path / "run"), steps=50, optimizer=optax.adamw)


@pytest.mark.parametrize("make", [optax.lion, optax.inject_hyperparams(optax.sgd)])
def test_a_fingerprint_tells_apart_the_rates_inside_transformations(make):
    first, again, other = (updater_of(optimizer=make(rate)).fingerprints for rate in (0.1, 0.1, 0.2))
    assert first == again
    assert first["optimizer"].differs_from(other["optimizer"])


def test_plain_python_is_known_by_its_rates_and_other_libraries_leave_a_doubt(caplog):
    plain = OwnSchedule(lambda step: 0.1 if step < 100 else 0.01).fingerprint()
    check_resume({"lr": vars(plain)}, {"lr": plain})
    assert not caplog.text
    with pytest.raises(LongRNNError, match="lr has changed"):
        check_resume({"lr": vars(plain)}, {"lr": OwnSchedule(lambda step: 0.1 if step < 200 else 0.01).fingerprint()})
    older = Fingerprint("lion", "a", versions="JAX 0.1")
    check_resume({"optimizer": vars(older)}, {"optimizer": Fingerprint("lion", "b")})
    assert "optimizer may have changed" in caplog.text


def test_the_plan_counts_the_state():
    three_traces = optax.chain(optax.trace(0.5), optax.trace(0.5), optax.sgd(0.1, momentum=0.5))
    without, heavy = (
        longrnn.plan(DOCUMENTS, optimizer=each, memory="1MiB", **SETTINGS) for each in ("sgd", three_traces)
    )
    part = "weights and optimiser"
    assert heavy.breakdown[part] - without.breakdown[part] == 3 * 4 * heavy.parameters


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": optax.lion(0.1), "lr": 0.2}, "lr is 0.2, but your optimizer has a learning rate of its own"),
        ({"optimizer": optax.lion, "weight_decay": 0.1}, "weight_decay is 0.1, but only the built-in"),
        ({"lr": SCHEDULE, "warmup_steps": 5}, "warmup_steps is 5, but your schedule"),
        ({"optimizer": SCHEDULE}, "A schedule is passed as lr"),
        ({"optimizer": lambda rate: optax.sgd(0.1)}, "do not depend on the learning rate"),
        ({"optimizer": optax.lbfgs()}, "optimizer cannot update these weights"),
        ({"lr": lambda step: -1}, "lr gives -1 for step 0"),
    ],
)
def test_code_that_cannot_work_is_refused_before_anything_is_written(tmp_path, settings, message):
    with pytest.raises(LongRNNError, match=message):
        train(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("rule", ["adamw", optax.lion])
def test_a_sweep_over_rates_and_seeds_compiles_nothing_after_its_first_run(tmp_path, rule):
    first = train(tmp_path / "first", optimizer=rule, lr=0.01, steps=2)
    with compilations() as names:
        second = train(tmp_path / "second", optimizer=rule, lr=0.02, seed=1, split_seed=0, steps=2)
    assert not names
    assert metrics(second)[-1]["lr"] == pytest.approx(2 * metrics(first)[-1]["lr"])


def test_updates_that_differ_share_no_program():
    def bias_after_a_step(updater):
        weights = updater.initial(optax.tree.zeros_like(random_arrays(0)))
        totals = (jnp.float32(1), optax.tree.ones_like(random_arrays(0)))
        return float(applied(updater, weights, totals, 1, 0)["params"]["bias"][0])

    clipping = Updater(Optimiser(clip_norm=20**0.5 / 4), Devices(1), SHAPES, OwnCode(optimizer=optax.sgd(1.0)))
    updaters = [updater_of(optimizer=optax.sgd(1.0)), updater_of(optimizer=optax.sgd(2.0)), clipping]
    assert list(map(bias_after_a_step, updaters)) == pytest.approx([-1, -2, -0.25])


def test_the_built_in_sgd_decays_only_matrices():
    updater = Updater(Optimiser(optimizer="sgd", lr=0.5, weight_decay=0.2, warmup_steps=0), Devices(1), SHAPES)
    totals = (jnp.float32(1), optax.tree.scale(0.1, optax.tree.ones_like(random_arrays(0))))
    params = applied(updater, updater.initial(optax.tree.ones_like(random_arrays(0))), totals, 1, 0)["params"]
    assert (params["matrix"][0, 0], params["bias"][0]) == pytest.approx((0.85, 0.95))
