"""What NVIDIA's and XLA's own compilers say of the kernel and of the real programs. `make test-cuda` runs this.

It needs `jax[cuda13]`, and no GPU.
"""

import re
import subprocess
from collections import Counter

import jax
import pytest

import longrnn
from longrnn.data.packing import Shape
from longrnn.demo.stdlib import documents, source_files
from longrnn.fitting import Job
from longrnn.kernels import build, cuda
from longrnn.processes.cluster import Cluster
from longrnn.runtime.sharding import Devices
from longrnn.stitch.parallel import Cuts
from longrnn.system.units import GIB
from longrnn.tasks.base import task_named
from longrnn.training.optimiser import Updater
from longrnn.training.updates import Place, UpdateShape
from tests.accelerators import running_on
from tests.cuda.h100 import H100, launches
from tests.genomes import genome, write_genome

CAPABILITIES = (75, 80, 89, 90, 100)
LARGE_TEXT = {"ngrams": 1, "hidden_size": 128, "batch_size": 32, "dropout": 0.1, "weight_dropout": 0}
"""The defaults for a text of the size that a GPU is used for."""


@pytest.fixture(autouse=True)
def h100():
    with running_on(H100()):
        yield


@pytest.fixture(scope="module")
def corpus():
    return list(documents(source_files()["valid"]))


def report(line):
    print(f"\n{line}", end=" ")


@pytest.mark.parametrize("capability", CAPABILITIES)
@pytest.mark.parametrize(("hidden", "bfloat16"), [(64, False), (128, False), (128, True), (256, False)])
def test_the_kernel_builds_and_keeps_to_its_registers(tmp_path, capability, hidden, bfloat16):
    flags = [*build.CUDA_FLAGS, *cuda.compiler_flags(hidden, bfloat16, capability), "-Xptxas=-v"]
    files = ["-I", jax.ffi.include_dir(), cuda.SOURCES / "ffi.cu", "-o", tmp_path / "kernel.so"]
    log = subprocess.run([*build.cuda_compiler(), *flags, *files], capture_output=True, text=True, check=True).stderr
    spills = [int(size) for size in re.findall(r"(\d+) bytes spill stores", log)]
    registers = [int(count) for count in re.findall(r"Used (\d+) registers", log)]
    report(
        f"sm_{capability}, {hidden} units{', bfloat16' * bfloat16}: {max(registers)} registers, {max(spills)} B spilt"
    )
    assert len(spills) == len(registers) == 9  # forward, in blocks and backward, each for 1, 2 and 4 lanes a block
    assert max(registers) * 4 * hidden <= 65536
    assert not any(spills) or capability not in (80, 90) or hidden > 128


def task_of(corpus, **given):
    job = Job(LARGE_TEXT | {"kernel": "cuda", "valid_fraction": 0} | given)
    data = job.prepare(job.read(corpus, None, {}))
    return task_named(job.config.data.task).learner()(job.config, data, Place(Devices(), Cluster()))


def update_launches(corpus, **given):
    """Of the gradient and the optimiser, with the look-ahead's share: it reads one bptt more than it serves."""
    task = task_of(corpus, **given)
    batches = task.config.batches
    gradient, *ahead = map(
        launches,
        task.make_steps(
            UpdateShape([Shape(batches.batch_size, batches.bptt // task.config.model.stride)], False)
        ).lower(),
    )
    optimiser = launches(Updater(task.config.optimiser, task.place.devices).lower(task.network.shapes))
    looking = sum(ahead, Counter())
    total = gradient.total() + optimiser.total() + looking.total() * (batches.lookahead + 1) / batches.lookahead
    parts = (
        f"{gradient.total()} for the gradient, {optimiser.total()} for the optimiser, {looking.total()} a look-ahead"
    )
    report(f"Launches in an update with {given or 'the defaults'}: {total:.0f} ({parts})")
    return total, gradient + optimiser + looking


def test_the_default_update_takes_few_launches_at_any_bptt_and_has_no_loop(corpus):
    (short, kinds), (long, _) = update_launches(corpus), update_launches(corpus, bptt=1024)
    assert max(short, long) <= 80
    assert abs(long - short) <= 1  # XLA fuses the bias's gradient with the table's only at some sizes
    assert (kinds["lstm forward"], kinds["lstm backward"], kinds["while"]) == (2, 1, 0)


def test_the_portable_form_shows_that_loops_are_counted(corpus):
    total, kinds = update_launches(corpus, kernel="portable")
    assert total > 500 and kinds["while"]


@pytest.mark.parametrize("given", [{"layers": 2, "dtype": "bfloat16"}, {"ngrams": 4, "hidden_size": 100}], ids=str)
def test_other_updates_have_no_loop_and_no_scatter(corpus, given):
    assert not update_launches(corpus, **given)[1]["while"]
    task = task_of(corpus, **given)
    assert "scatter" not in next(task.make_steps(UpdateShape([Shape(32, 128)], False)).lower()).as_text()


def test_a_crf_takes_launches_for_each_doubling_of_bptt_and_none_for_each_position(corpus):
    (short, kinds), (long, _) = (update_launches(corpus, crf=True, bptt=bptt) for bptt in (128, 1024))
    assert not kinds["while"] and long < 1.5 * short


def test_the_gene_finder_has_no_loop(tmp_path):
    files = write_genome(tmp_path, genome(100))
    total, kinds = update_launches(files, task="genes")
    assert not kinds["while"] and total < 2700 / 3


def test_tagging_takes_one_launch_of_the_kernel_for_each_layer(corpus):
    engine = task_of(corpus, layers=2).engine
    for shapes in (Shape(256, 4096), Cuts(Shape(256, 4096), Shape(512, 256))):
        for program in engine.lower(shapes, False):
            kinds = launches(program)
            report(f"Launches in tagging a window of 2 x 128: {kinds.total()}")
            assert (kinds["lstm forward"], kinds["while"]) == (2, 0) and kinds.total() < 60


def test_the_planner_fits_the_compiled_programs_to_the_budget(corpus):
    settings = LARGE_TEXT | {"kernel": "cuda", "batch_size": 256, "bptt": 1024, "lookahead": 0}
    roomy, tight = (longrnn.plan(corpus, memory=memory, **settings) for memory in (None, "1.5GiB"))
    for plan in (roomy, tight):
        report(f"Plan: {plan.peak_bytes / GIB:.2f} GiB with {plan.lanes} lanes x {plan.window}, remat {plan.remat}")
        assert plan.fits and plan.kernel == "cuda" and plan.host_bytes
    saved = 256 * 1024 * 2 * 128 * 5 * 4  # the gates and the cell states
    assert (roomy.lanes, roomy.window, roomy.remat) == (256, 1024, False)
    assert saved < roomy.breakdown["windows"] < 3 * saved
    assert tight.peak_bytes <= 1.5 * GIB < roomy.peak_bytes
    refused = longrnn.plan(corpus, memory="500MiB", **settings)
    assert not refused.fits and re.search(r'memory="\d+MiB"', refused.advice)
