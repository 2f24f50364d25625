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
from longrnn import Document, LongRNNError
from longrnn.data.packing import Shape
from longrnn.demo.stdlib import documents, source_files
from longrnn.kernels import build, cuda, trial, verdict
from longrnn.kernels.accelerated import Accelerated
from longrnn.kernels.backend import UnavailableError
from longrnn.kernels.choice import choose_backend
from longrnn.kernels.portable import Portable
from longrnn.runtime.engine import Schedule
from longrnn.runtime.schedule import Scheduler
from longrnn.stitch.parallel import Cuts
from tests.accelerators import EMULATOR, EmulatedGpu, emulated_kernel, emulating_nvcc, running_on
from tests.support import metrics, weights

pytestmark = pytest.mark.usefixtures("native_kernels")  # so there is a compiler

PARALLEL = Schedule(Shape(1, 8192), Cuts(Shape(6, 512), Shape(6, 64)), 0)


@pytest.mark.parametrize(
    ("hidden", "shared_bytes", "lanes"),
    [(12, 232448, 9), (128, 232448, 3), (128, 65536, 5), (250, 101376, 5)],
    ids=["in registers", "and in shared memory", "and in the cache", "the largest"],
)
def test_it_agrees_with_the_portable_form_wherever_the_weights_are(monkeypatch, hidden, shared_bytes, lanes):
    monkeypatch.setenv("EMULATED_SHARED_BYTES", str(shared_bytes))
    problem = trial.made_up(hidden, 16, lanes, features=lanes % 3)
    found, expected = (trial._both_passes(backend, problem) for backend in (emulated_kernel(hidden), Portable()))
    assert trial._error(found[0], expected[0]) < 1e-5
    assert trial._error(found[1], expected[1]) < 1e-4


def test_the_bits_repeat_however_many_lanes_share_a_block(monkeypatch):
    problem, results = trial.made_up(12, 16, 7, features=0), []
    for processors in (100, 100, 8, 1):
        monkeypatch.setenv("EMULATED_PROCESSORS", str(processors))
        results.append(jax.device_get(trial._both_passes(emulated_kernel(12), problem)))
    np.testing.assert_equal(results[1:], results[:-1])


def test_bfloat16_rounds_as_the_portable_form_does():
    problem = trial.made_up(12, 3, 5, features=4)
    backends = emulated_kernel(12, bfloat16=True), Portable(bfloat16=True), Portable()
    found, rounded, exact = (trial._both_passes(backend, problem) for backend in backends)
    assert trial._error(found[0], rounded[0]) < 1e-5 < 1e-3 < trial._error(found[0], exact[0])
    assert trial._error(found[1], rounded[1]) < 1e-2


def sanitized(folder, sanitizers, hidden, sources=cuda.SOURCES, lanes=(1, 5, 9), **card):
    """Lanes that take one, two and four to a block."""
    compile_ = [*build.cpp_compiler(), "-std=c++20", "-O1", "-pthread", f"-fsanitize={sanitizers}"]
    # Without address randomisation, which older sanitizers cannot follow on newer kernels.
    run = ["setarch", "-R", "./a.out"] if not subprocess.call("setarch -R true", shell=True) else ["./a.out"]
    # The leak checker needs ptrace, which many containers forbid.
    environment = os.environ | card | {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1"}
    (folder / "empty.cc").write_text("int main() {}")
    if subprocess.call([*compile_, "empty.cc"], cwd=folder) or subprocess.call(run, cwd=folder, env=environment):
        (pytest.fail if os.environ.get("LONGRNN_REQUIRE_NATIVE") else pytest.skip)(f"no {sanitizers} sanitizer")
    defines = cuda.compiler_flags(hidden, False, 90)[:2]
    includes = ["-I", EMULATOR, "-I", sources]
    subprocess.check_call(
        [*compile_, "-fno-sanitize-recover=all", *defines, *includes, EMULATOR / "sanitize.cc"], cwd=folder
    )
    return subprocess.run([*run, *map(str, lanes)], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(("sanitizers", "hidden"), [("thread", 32), ("address,undefined", 128)])
def test_it_is_clean_under_the_sanitizers(tmp_path, sanitizers, hidden):
    result = sanitized(tmp_path, sanitizers, hidden, EMULATED_SHARED_BYTES="101376", EMULATED_PROCESSORS="9")
    assert (result.returncode, result.stderr) == (0, "")
    assert [math.isfinite(float(total)) for total in result.stdout.split()] == [True] * 3


@pytest.mark.parametrize("barrier", [0, 1])
def test_a_removed_barrier_is_caught(tmp_path, barrier):
    sources = shutil.copytree(cuda.SOURCES, tmp_path / "sources")
    assert sum(path.read_text().count("__syncthreads();") for path in sources.iterdir()) == 2
    first, *rest = (sources / "product.cuh").read_text().split("__syncthreads();")
    kept = ["" if index == barrier else "__syncthreads();" for index in range(2)]
    (sources / "product.cuh").write_text(first + "".join(itertools.chain(*zip(kept, rest, strict=True))))
    assert "ThreadSanitizer: data race" in sanitized(tmp_path, "thread", 16, sources).stderr


@pytest.mark.slow
def test_nvcc_compiles_it():
    try:
        build.cuda_compiler()
    except UnavailableError as error:
        pytest.skip(str(error))
    assert b"longrnn_cuda_backward" in cuda.library(64, False, 80).read_bytes()


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(verdict, "TIMED_LANES", [4])
    monkeypatch.setattr(verdict, "TIMED_POSITIONS", 16)
    with emulating_nvcc(), running_on(EmulatedGpu()):
        yield


def test_the_main_job_earns_the_kernel_and_agrees_with_the_portable_form(gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(verdict, "LEAST_SPEEDUP", 0)  # which an emulator is far from
    sources = list(itertools.islice(documents(source_files()["train"]), 6))
    corpus = [Document(d.content[:6000], [span for span in d.spans if span.end <= 6000]) for d in sources]
    settings = {"hidden_size": 12, "ngrams": 1, "batch_size": 4, "bptt": 24, "lr": 0.03, "steps": 60, "eval_every": 20}
    settings |= {"dropout": 0.1, "weight_dropout": 0, "weight_decay": 0.01}
    runs = {kernel: tmp_path / kernel for kernel in ("auto", "portable")}
    model, portable = (
        longrnn.train(corpus, run, kernel=kernel, valid_fraction=0, quiet=True, **settings)
        for kernel, run in runs.items()
    )
    assert (model.kernel, portable.kernel) == ("cuda (sm_90)", "portable")
    losses, expected = ([row["loss"] for row in metrics(run)] for run in runs.values())
    assert losses[-1] < 0.6 * losses[0]
    np.testing.assert_allclose(losses, expected, rtol=1e-4)
    for name, array in weights(runs["portable"]).items():
        np.testing.assert_allclose(weights(runs["auto"])[name], array, atol=1e-3)

    text, same_weights = corpus[0].content[:3000], longrnn.load(runs["auto"], kernel="portable")
    whole = same_weights.probabilities(text, sequential=True)
    assert model.tag(text[:500]) == same_weights.tag(text[:500]) != []
    monkeypatch.setattr(cuda.Cuda, "forward", lambda *_, **__: pytest.fail("Plain sweeps took over from the blocks."))
    monkeypatch.setattr(model._loaded.classifier, "schedule", lambda *_, **__: PARALLEL)
    monkeypatch.setattr(Scheduler, "most_calls", lambda *_: math.inf)
    np.testing.assert_allclose(model.probabilities(text), whole, atol=1e-4)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("", "was slower, at "),
        ("crash", "crashed (signal 6)"),
        ("fail", "could not be launched: invalid argument"),
        ("hang", "did not finish its check in 6 s"),
        ("wrong", "gave outputs that differ by "),
    ],
)
def test_a_kernel_that_fails_its_trial_is_not_used_or_tried_again(gpu, monkeypatch, fault, reason):
    monkeypatch.setenv("EMULATED_FAULT", fault)
    monkeypatch.setattr(verdict, "MOST_SECONDS", 6 if fault == "hang" else 240)
    backend = choose_backend("auto", "float32", 12)
    assert backend == Accelerated() and reason in backend.description
    monkeypatch.setattr(subprocess, "run", None)
    with running_on(EmulatedGpu()):
        assert choose_backend("auto", "float32", 12).description == backend.description
    assert choose_backend("cuda", "float32", 12).name == "cuda"  # whoever insists gets it


def test_another_card_driver_or_build_and_a_damaged_verdict_get_a_new_trial(gpu, monkeypatch, tmp_path):
    trials = []
    monkeypatch.setattr(verdict, "_hold", lambda *arguments: trials.append(arguments) or (None, None))

    def tried(hidden=12, dtype="float32", **card):
        before = len(trials)
        with running_on(EmulatedGpu(**card)):
            assert choose_backend("auto", dtype, hidden).name == "cuda"
        return len(trials) > before

    assert [tried(), tried()] == [True, False]
    assert tried(name="another card") and tried(driver=13010) and tried(dtype="bfloat16") and tried(hidden=128)
    for path in tmp_path.rglob("verdicts/*.json"):
        path.write_text(path.read_text()[:-9])
    assert [tried(), tried()] == [True, False]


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
        ("false", 257, 90, "up to 256 units"),
        ("false", 70, 70, "needs compute capability 7.5, and this card has 7.0"),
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
