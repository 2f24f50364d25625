"""The CUDA kernel's own source, compiled for the CPU's threads. test_lstm.py also runs all its cases on it."""

import itertools
import math
import os
import shutil
import subprocess
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import longrnn
from longrnn import LongRNNError
from longrnn.data.packing import Shape
from longrnn.hardware.platforms import Card
from longrnn.kernels import build, cuda, verdict
from longrnn.kernels.accelerated import Accelerated
from longrnn.kernels.backend import Request, UnavailableError
from longrnn.kernels.choice import accelerator_paths, choose_backend
from longrnn.kernels.cuda_layout import Exchange, Layout, layout_for
from longrnn.kernels.plain_cells import both_passes, largest_error, made_up
from longrnn.runtime.engine import Engine, Schedule
from longrnn.runtime.schedule import Scheduler
from longrnn.stitch.parallel import Cuts
from tests.accelerators import EMULATOR, EmulatedGpu, emulated_kernel, emulating_nvcc, running_on
from tests.kernels.sanitizers import run_sanitized
from tests.support import metrics, toy_documents, toy_text, weights

pytestmark = pytest.mark.usefixtures("native_kernels")  # so there is a compiler

PARALLEL = Schedule(Shape(1, 4096), Cuts(Shape(6, 512), Shape(6, 64)), 0)


CLUSTER = {"units": 16, "exchange": Exchange.CLUSTER, "lanes": 9}
CACHE = {"units": 16, "exchange": Exchange.CACHE, "lanes": 3}
"""Small layers that are laid out as large ones are."""


@pytest.mark.parametrize(
    ("hidden", "lanes", "features", "layout"),
    [
        (37, 21, 3, {"gates": 3}),
        (40, 25, 3, CLUSTER),
        (47, 7, 0, CACHE | {"gates": 3}),
        (64, 4, 2, CACHE | {"mixed": True}),
        (128, 29, 0, {"mixed": True}),
        (130, 2, 2, {"gates": 3, "mixed": True}),
    ],
    ids=str,
)
def test_it_agrees_with_a_plain_layer_however_that_is_laid_out(hidden, lanes, features, layout):
    problem = made_up(hidden, 7, lanes, features, layout.get("gates", 4))
    found, expected = (both_passes(backend, problem) for backend in (emulated_kernel(hidden, **layout), None))
    errors = [largest_error(*pair) for pair in zip(found, expected, strict=True)]
    if layout.get("mixed"):
        assert 1e-5 < errors[0] < 1e-3 and errors[1] < 5e-3
    else:
        assert errors[0] < 2e-6 and errors[1] < 5e-6


@pytest.mark.parametrize(("hidden", "layout"), [(12, {}), (40, CLUSTER)], ids=str)
def test_the_bits_repeat_however_many_lanes_share_a_group(monkeypatch, hidden, layout):
    problem, results = made_up(hidden, 7, 25, 3), []
    for processors in (100, 100, 3):
        monkeypatch.setenv("EMULATED_PROCESSORS", str(processors))
        results.append(jax.device_get(both_passes(emulated_kernel(hidden, **layout), problem)))
    np.testing.assert_equal(results[1:], results[:-1])


@pytest.mark.parametrize(("capability", "processors"), [(80, 108), (86, 28), (89, 128), (90, 132), (120, 170)])
def test_every_size_has_a_layout_that_covers_it_or_a_reason(capability, processors):
    card = Card("card", capability, processors, 13000, 0)
    edges = [*range(1, 1025, 16), *range(16, 1025, 16)]  # the sizes between two fill the same tiles
    for hidden, mixed, gates in itertools.product(edges, (False, True), (3, 4)):
        try:
            layout = layout_for(Request(hidden, mixed, gates=gates), card)
        except UnavailableError as error:
            assert "do not fit" in str(error) and hidden > 384 and capability not in (80, 90)
            continue
        assert hidden <= layout.blocks * layout.units < hidden + layout.units and layout.blocks <= processors
        assert (layout.exchange == Exchange.NONE) == (layout.blocks == 1)
        assert layout.exchange != Exchange.CLUSTER or capability >= 90


def sanitized(folder, sanitizers, layout, sources=cuda.SOURCES, lanes=10):
    flags = [*layout.macros, "-I", EMULATOR, "-I", sources]
    arguments = lanes, layout.scratch_bytes(2, lanes, 2, backward=True)
    return run_sanitized(folder, sanitizers, EMULATOR / "sanitize.cc", flags, arguments)


SANITIZED = {
    "one block": Layout(21, 4, True, 32, 2, Exchange.NONE, 8),
    "cluster": Layout(30, 3, True, 16, 2, Exchange.CLUSTER, 9),
    "cache": Layout(32, 4, False, 16, 2, Exchange.CACHE, 6),
}


@pytest.mark.slow
@pytest.mark.parametrize("sanitizers", ["thread", "address,undefined"])
@pytest.mark.parametrize("name", SANITIZED)
def test_it_is_clean_under_the_sanitizers(tmp_path, sanitizers, name):
    result = sanitized(tmp_path, sanitizers, SANITIZED[name])
    assert (result.returncode, result.stderr) == (0, "")
    assert [math.isfinite(float(total)) for total in result.stdout.split()] == [True] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "file", "wait"),
    [
        ("one block", "backward.cuh", "__syncthreads();"),
        ("cluster", "mailbox.cuh", "receipts_[round_ % 2].await(round_ / 2);"),
        ("cache", "mailbox.cuh", "await_arrivals(counter_, (round_ + 1) * kBlocks);"),
    ],
)
def test_a_removed_wait_is_caught(tmp_path, name, file, wait):
    sources = shutil.copytree(cuda.SOURCES, tmp_path / "sources")
    (sources / file).write_text((sources / file).read_text().replace(wait, "{}"))
    assert "ThreadSanitizer: data race" in sanitized(tmp_path, "thread", SANITIZED[name], sources).stderr


@pytest.mark.slow
def test_nvcc_compiles_it():
    try:
        build.cuda_compiler()
    except UnavailableError as error:
        pytest.skip(str(error))
    assert (
        b"longrnn_cuda_backward" in cuda.library(layout_for(Request(64, False), EmulatedGpu().card()), 80).read_bytes()
    )


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with emulating_nvcc(), running_on(EmulatedGpu()):
        yield


def test_the_main_job_takes_the_kernel_and_agrees_with_the_cpu(monkeypatch, tmp_path):
    corpus, text = toy_documents(4, words=(600, 700)), toy_text(2100)
    settings = {"hidden_size": 12, "ngrams": 1, "batch_size": 4, "bptt": 24, "lr": 0.03, "steps": 40, "eval_every": 10}
    settings |= {"dropout": 0.1, "weight_dropout": 0, "weight_decay": 0.01, "dtype": "float32", "crf": False}
    card, cpu = tmp_path / "card", tmp_path / "cpu"
    longrnn.train(corpus, cpu, valid_fraction=0, quiet=True, **settings)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with emulating_nvcc(), running_on(EmulatedGpu()), monkeypatch.context() as patch:
        model = longrnn.train(corpus, card, valid_fraction=0, quiet=True, **settings)
        spans = model.tag(text[:500])
        patch.setattr(cuda.Cuda, "forward", lambda *_, **__: pytest.fail("Plain sweeps took over from the blocks."))
        patch.setattr(Engine, "schedule", lambda *_, **__: PARALLEL)
        patch.setattr(Scheduler, "most_calls", lambda *_: math.inf)
        in_parallel = model.probabilities(text)
    losses, expected = ([row["loss"] for row in metrics(run)] for run in (card, cpu))
    assert model.kernel == "cuda (sm_90)" and losses[-1] < 0.6 * losses[0]
    np.testing.assert_allclose(losses, expected, rtol=1e-4)
    for name, array in weights(cpu).items():
        np.testing.assert_allclose(weights(card)[name], array, atol=1e-3)
    same_weights = longrnn.load(card)
    assert spans == same_weights.tag(text[:500]) != []
    np.testing.assert_allclose(in_parallel, same_weights.probabilities(text, sequential=True), atol=1e-4)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("crash", "crashed (signal 6)"),
        ("fail", "could not be launched: invalid argument"),
        ("hang", "did not finish its check in 3 s"),
        ("wrong", "gave outputs that differ by "),
    ],
)
def test_a_kernel_that_fails_its_trial_is_not_used_or_tried_again(gpu, monkeypatch, fault, reason):
    monkeypatch.setenv("EMULATED_FAULT", fault)
    monkeypatch.setattr(verdict, "MOST_SECONDS", 3 if fault == "hang" else 120)
    backend = choose_backend("auto", "float32", 12)
    assert backend == Accelerated() and reason in backend.description
    monkeypatch.setattr(subprocess, "run", None)
    with running_on(EmulatedGpu()):
        assert choose_backend("auto", "float32", 12).description == backend.description
    assert choose_backend("cuda", "float32", 12).name == "cuda"  # whoever insists gets it


def test_kernels_of_paths_that_fail_their_trial_are_not_used(gpu, monkeypatch, caplog):
    monkeypatch.setenv("EMULATED_FAULT", "crash")
    with running_on(EmulatedGpu(name="a card that crashes")):
        assert accelerator_paths("auto", ()) is None and "crashed (signal 6)" in caplog.text
        assert accelerator_paths("cuda", ()) is not None


def test_another_card_driver_or_build_and_a_damaged_verdict_get_a_new_trial(gpu, monkeypatch, tmp_path):
    trials = []
    monkeypatch.setattr(verdict, "_hold", lambda *arguments: trials.append(arguments) or (None, []))

    def tried(hidden=12, dtype="float32", **card):
        before = len(trials)
        with running_on(EmulatedGpu(**card)):
            assert choose_backend("auto", dtype, hidden).name == "cuda"
        return len(trials) > before

    assert [tried(), tried()] == [True, False]
    assert tried(name="another card") and tried(driver=13010) and tried(dtype="mixed") and tried(hidden=5)
    for path in tmp_path.rglob("verdicts/*.json"):
        path.write_text(path.read_text()[:-9])
    assert [tried(), tried()] == [True, False]


@pytest.mark.parametrize(
    ("visible", "ordinal", "given"), [(None, 3, "3"), ("2,5", 1, "5"), ("GPU-8a,GPU-1f", 0, "GPU-8a")]
)
def test_the_trial_sees_only_the_runs_own_card(monkeypatch, visible, ordinal, given):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert verdict._environment(Card("card", 90, 132, 13000, ordinal))["CUDA_VISIBLE_DEVICES"] == given


def test_a_card_that_the_child_cannot_use_leaves_no_verdict(gpu, monkeypatch, tmp_path):
    environment = verdict._environment
    monkeypatch.setattr(verdict, "_environment", lambda card: environment(card) | {"JAX_PLATFORMS": "absent"})
    assert "a second process could not use the card" in choose_backend("auto", "float32", 12).description
    assert not list(tmp_path.rglob("verdicts/*.json"))


@pytest.mark.parametrize(
    ("compiler", "hidden", "capability", "reason"),
    [
        ("no-such-nvcc", 70, 90, "no-such-nvcc, which was not found"),
        ("false", 70, 90, "false failed"),
        ("false", 1025, 90, "up to 1,024 units"),
        ("false", 70, 75, "needs compute capability 8.0, and this card has 7.5"),
    ],
)
def test_where_it_cannot_be_built_auto_is_portable_and_says_why(gpu, monkeypatch, compiler, hidden, capability, reason):
    os.environ["CUDACXX"] = compiler  # which the fixture restores
    with running_on(EmulatedGpu(capability=capability)):
        backend = choose_backend("auto", "float32", hidden)
        assert backend == Accelerated() and reason in backend.description
        with pytest.raises(LongRNNError, match=f"{reason}.*kernel=.portable"):
            choose_backend("cuda", "float32", hidden)


def test_the_nvcc_of_jaxs_wheels_comes_before_the_one_on_the_path(monkeypatch, tmp_path):
    monkeypatch.delenv("CUDACXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    wheels = tmp_path / "nvidia"
    spec = SimpleNamespace(submodule_search_locations=[str(wheels)])
    monkeypatch.setattr(build.importlib.util, "find_spec", lambda name: spec)
    with pytest.raises(UnavailableError, match=r"no nvcc was found.*jax\[cuda13\]"):
        build.cuda_compiler()
    for nvcc, command in ((tmp_path / "nvcc", "nvcc"), (wheels / "cu13/bin/nvcc", str(wheels / "cu13/bin/nvcc"))):
        nvcc.parent.mkdir(parents=True, exist_ok=True)
        nvcc.touch(mode=0o755)
        assert build.cuda_compiler()[0] == command


def test_a_cpu_refuses_the_cuda_kernel():
    with pytest.raises(LongRNNError, match="The cuda kernel is not available: the device is a CPU"):
        choose_backend("cuda", "float32", 12)
