"""How an accelerator's memory is counted and bounded, with made-up devices and a made-up driver."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace

import jax
import pytest
from jaxlib import xla_client

import longrnn
from longrnn import LongRNNError
from longrnn.data.packing import Shape
from longrnn.hardware import cuda_driver, gpu_pool, platforms
from longrnn.hardware.gpu_pool import CONTEXT_BYTES, FRACTION, PREALLOCATE
from longrnn.kernels import build
from longrnn.runtime import budget
from longrnn.runtime.budget import Budget
from longrnn.system import host
from longrnn.system.compile_cache import keep_compiled_programs
from longrnn.system.units import GIB, MIB
from longrnn.training.updates import UpdateShape
from tests.accelerators import made_up_device, made_up_tpu, running_on
from tests.support import TINY, toy_documents
from tests.training.tasks import make_task

DRIVER = """
#include <cstdlib>
static int retained, current = -1;
extern "C" {
int cuInit(int) { return 0; }
int cuDriverGetVersion(int* version) { return *version = 13000, 0; }
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* card, int ordinal) { return *card = ordinal, ordinal < 2 ? 0 : 101; }
int cuDeviceTotalMem_v2(size_t* bytes, int card) { return *bytes = (card ? 40ul : 80ul) << 30, 0; }
int cuDevicePrimaryCtxRetain(size_t* context, int card) { return *context = card + 1, ++retained, 0; }
int cuDevicePrimaryCtxRelease_v2(int) { return --retained, 0; }
int cuCtxPushCurrent_v2(size_t context) { return current = context - 1, 0; }
int cuCtxPopCurrent_v2(void*) { return current = -1, 0; }
int cuMemGetInfo_v2(size_t* free, size_t*) { return *free = (current ? 1ul : 10ul) << 30, current < 0 ? 201 : 0; }
int left_as_found() { return !retained && current < 0; }
}
"""


@pytest.fixture
def driver(native_kernels, tmp_path, monkeypatch):
    """Two cards, of which the first has 80 GiB and 10 free."""
    (tmp_path / "driver.cc").write_text(DRIVER)
    subprocess.check_call([*build.cpp_compiler(), "-shared", "-fPIC", "driver.cc", "-o", "driver.so"], cwd=tmp_path)
    monkeypatch.setattr(cuda_driver, "LIBRARY", str(tmp_path / "driver.so"))
    monkeypatch.setattr(os, "environ", {})


def gpu(**statistics):
    return running_on(platforms.Gpu(made_up_device(**statistics)))


def test_the_driver_is_asked_about_the_right_card_and_left_as_it_was(driver, monkeypatch):
    assert (cuda_driver.version(), cuda_driver.total_bytes()) == (13000, 80 * GIB)
    assert [cuda_driver.free_bytes(card) for card in range(3)] == [10 * GIB, GIB, None]
    assert cuda_driver.ctypes.CDLL(cuda_driver.LIBRARY).left_as_found()
    monkeypatch.setattr(cuda_driver, "LIBRARY", "absent.so")
    assert (cuda_driver.version(), cuda_driver.total_bytes(), cuda_driver.free_bytes(0)) == (None, None, None)


@pytest.mark.parametrize(("memory", "held"), [("2GiB", 2 * GIB), ("78GiB", 78 * GIB), (None, 80 * GIB)])
def test_a_command_sizes_the_pool_so_that_memory_bounds_the_card(driver, memory, held):
    gpu_pool.size_pool(memory)
    pool = int(float(os.environ[FRACTION]) * 80 * GIB)
    assert 0 <= pool + CONTEXT_BYTES - held < 2 * MIB
    assert os.environ[PREALLOCATE] == ("true" if memory else "false")
    if memory:
        with gpu(bytes_limit=pool, pool_bytes=pool, bytes_in_use=0) as platform:
            assert Budget.of(memory) == (held, True) and platform.budget_warning(held) is None


def test_a_pool_that_the_user_has_set_up_is_left_alone(driver):
    os.environ[PREALLOCATE] = "false"
    gpu_pool.size_pool("2GiB")
    assert (os.environ[PREALLOCATE], os.environ.get(FRACTION)) == ("false", None)


def test_the_pool_s_share_has_the_name_that_jax_reads_and_is_never_set_beside_the_deprecated_one(driver):
    gpu_pool.size_pool("40GiB")
    assert xla_client.generate_pjrt_gpu_plugin_options()["memory_fraction"] == pytest.approx(0.5, abs=0.01)
    del os.environ["XLA_CLIENT_MEM_FRACTION"], os.environ[PREALLOCATE]
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.25"
    gpu_pool.size_pool("40GiB")
    assert xla_client.generate_pjrt_gpu_plugin_options()["memory_fraction"] == 0.25
    assert "in place of XLA_PYTHON_CLIENT_MEM_FRACTION" in gpu_pool.advice(GIB, 80 * GIB)


def test_free_memory_is_what_other_users_leave(driver):
    with gpu(bytes_limit=79 * GIB, pool_bytes=GIB, bytes_in_use=MIB):
        assert 10 * GIB < Budget.of(None).limit <= 11 * GIB + CONTEXT_BYTES
        assert Budget.of("20GiB") == Budget.of(None)
    with gpu():  # JAX's allocator gives no statistics
        assert 9 * GIB < Budget.of(None).limit <= 10 * GIB + CONTEXT_BYTES


@pytest.mark.parametrize(("memory", "problem"), [("2GiB", "has reserved 61 GiB"), ("65GiB", "may use only 61 GiB")])
def test_a_script_is_told_how_to_make_its_budget_hold_and_its_environment_is_left(driver, caplog, memory, problem):
    with gpu(bytes_limit=60 * GIB, pool_bytes=60 * GIB, bytes_in_use=0):
        budget.warn_if_unenforced(memory)
    assert re.search(f"{problem}.*Set {FRACTION}=0", caplog.text) and FRACTION not in os.environ


def test_a_device_that_does_not_say_its_memory_needs_a_budget():
    with running_on(platforms.Accelerator(made_up_device("tpu"))):
        assert Budget.of("1GiB") == (GIB, True)
        with pytest.raises(LongRNNError, match=r"This TPU does not say.*`memory`"):
            Budget.of(None)


def plan(**settings):
    return longrnn.plan(toy_documents(40), **TINY | {"valid_fraction": 0, "bidirectional": False} | settings)


def test_the_hosts_memory_is_planned_beside_the_devices(monkeypatch):
    with running_on(made_up_tpu()):
        found = plan()
        assert found.fits and found.peak_bytes < 100 * MIB < host.resident_bytes() < found.host_bytes
        monkeypatch.setattr(host, "free_bytes", lambda: MIB)
        found = plan()
    assert not found.fits and "of the host's memory" in found.advice


@pytest.mark.slow
def test_a_program_that_the_compiler_refuses_as_too_large_gives_way_to_a_smaller_one(monkeypatch):
    compile_, refused = jax.stages.Lowered.compile, []

    def refusing(lowered):
        if "tensor<256x4x" in lowered.as_text():
            refused.append(lowered)
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm.")
        return compile_(lowered)

    monkeypatch.setattr(jax.stages.Lowered, "compile", refusing)
    with running_on(made_up_tpu()):
        found = plan(bptt=256, remat="off")
    assert refused and found.fits and found.lanes * found.window <= 512


def test_without_an_analysis_the_formula_stands():
    lowered = SimpleNamespace(compile=lambda: SimpleNamespace(memory_analysis=lambda: None))
    assert budget.program_bytes([lowered], estimate=123) == 123


def test_an_accelerator_gets_long_windows_an_honest_price_for_remat_and_a_word_on_small_batches():
    with running_on(made_up_tpu()):
        task = make_task(hidden_size=128, batch_size=32, bptt=128)
        splits = task.splits()
        pace = task.network.costs.time_model(1, training=False)
    without, with_remat = (splits.seconds(UpdateShape([Shape(32, 128)], on), 1) for on in (False, True))
    assert with_remat == pytest.approx(3 * without)
    assert pace.cost(Shape(1, 64), 1024) > 1.5 * pace.cost(Shape(1, 4096), 16)
    assert re.search(r"--batch-size 32 leaves the device mostly idle.*--batch-size \d{3}", splits.warnings[0])
    assert not make_task(hidden_size=128, batch_size=32, bptt=128).splits().warnings


@pytest.mark.parametrize("own", [{}, {"JAX_COMPILATION_CACHE_DIR": "theirs"}])
def test_only_the_commands_own_cache_of_programs_gets_a_size_limit(monkeypatch, tmp_path, own):
    monkeypatch.setattr(os, "environ", own | {"XDG_CACHE_HOME": str(tmp_path)})
    monkeypatch.delitem(sys.modules, "jax")
    keep_compiled_programs()
    assert ("JAX_COMPILATION_CACHE_MAX_SIZE" in os.environ) == (not own)
    assert os.environ["JAX_COMPILATION_CACHE_DIR"].startswith("theirs" if own else str(tmp_path))
