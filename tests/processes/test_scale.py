"""Several devices and several processes, all real, and all on this machine's loopback."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests.stored import FIXTURES
from tests.support import flags, metrics, run_python, toy_text, weights, write_jsonl
from tests.training.runs import DOCUMENTS, SETTINGS, SIGNAL_AT_STEP, losses, train

RAGGED = {"batch_size": 5, "steps": 20}
WHOLE = {"batch_size": 5, "steps": 4, "bptt": "full", "window": 32, "valid_fraction": 0}
PAIRS = {
    "task": "seq2seq",
    "bptt": "full",
    "lookahead": 8,
    "layers": 1,
    "batch_size": 5,
    "steps": 4,
    "valid_fraction": 0,
    "weight_dropout": 0.2,
}

ON_DEVICES = """
import json, sys
import numpy as np
import longrnn
from tests.support import toy_text
from tests.training.runs import train
import jax.monitoring
from longrnn.training.loop import Loop
compiled, step = [], Loop._burst
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compiled.append(event))

def step_as_planned(self):
    compiled.clear()
    number = step(self)
    assert not [event for event in compiled if event.endswith("backend_compile_duration")], "a step compiled"
    return number

jax.jit(lambda x: x + 1)(0)
assert any(event.endswith("backend_compile_duration") for event in compiled)
Loop._burst = step_as_planned
for out, settings in json.loads(sys.argv[2]).items():
    train(out, **settings)
model = longrnn.load(sys.argv[1])
np.save(out + ".npy", [model.probabilities(toy_text(40_000), window=1024, sequential=on) for on in (False, True)])
"""

# One launch does several runs, since joining and compiling take most of the time.
JOINED_BY_THE_SCRIPT = """
import os, signal, sys
from pathlib import Path
import jax
import jax.numpy as jnp
import optax
import longrnn
from longrnn.errors import RunError, Stopped
from longrnn.processes import jax_cluster
from longrnn.tasks.tag.train import TagLearner
from tests.training.runs import train
address, index, out = sys.argv[1], int(sys.argv[2]), sys.argv[3]
jax.distributed.initialize(address, 2, index, cluster_detection_method="deactivate", coordinator_bind_address=address)
jax_cluster._keep_gloo_on("127.0.0.1")
tally = TagLearner.tally

def fail_then_stop(row):
    raise ZeroDivisionError if row["step"] == 10 else longrnn.StopTraining

def ends_with(error, mishap, out=out, **settings):
    TagLearner.tally = (lambda *_: mishap()) if index and mishap else tally
    try:
        train(out, batch_size=5, steps=20, **settings)
    except error as caught:
        print(caught, file=sys.stderr)
    TagLearner.tally = tally

try:
    ends_with(Stopped, lambda: os.kill(os.getpid(), signal.SIGTERM))
    ends_with((RunError, ZeroDivisionError), lambda: 1 / 0)
    train(out, batch_size=5, steps=20)
    ends_with(longrnn.LongRNNError, None, out + "-unlike", lr=0.5 + index)

    own = {"optimizer": optax.lion(0.01, mu_dtype=jnp.bfloat16), "metric": lambda scores: -scores["step"]}
    own["callbacks"] = [fail_then_stop] if index else []
    ends_with(Exception, None, out + "-own", **own)
    train(out + "-own", batch_size=5, **own)

    old = Path(out + "-old")
    longrnn.train(old / "data.jsonl", old / "run", config=old / "run" / "config.toml", steps=104)
finally:
    jax.distributed.shutdown()
"""


def with_devices(count):
    return os.environ | {"XLA_FLAGS": f"--xla_force_host_platform_device_count={count}", "JAX_PLATFORMS": "cpu"}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return train(tmp_path_factory.mktemp("alone") / "run", **RAGGED)


def assert_same(run, expected):
    np.testing.assert_allclose(losses(run), losses(expected), rtol=1e-5)
    for name in ("valid_loss", "valid_accuracy"):
        scores = ([row.get(name, 0) for row in metrics(each)] for each in (run, expected))
        np.testing.assert_allclose(*scores, rtol=1e-4)
    for name, array in weights(expected).items():
        np.testing.assert_allclose(weights(run)[name], array, atol=2e-5)


@pytest.mark.slow
def test_any_number_of_devices_gives_the_same_weights_and_tags(alone, model, trained, tmp_path):
    train(tmp_path / "four", **RAGGED | {"steps": 10})  # begun on one device
    (pairs := tmp_path / "a.tsv").write_text("".join(f"{'ab'[: n % 2 + 1]}c{n}\tx{n * n}\n" for n in range(9)))
    runs = {"pairs": PAIRS | {"data": str(pairs), "devices": 2}}
    runs |= {"two": RAGGED | {"devices": 2}, "four": RAGGED, "whole": WHOLE | {"devices": 2}}
    settings = json.dumps({str(tmp_path / name): value for name, value in runs.items()})
    result = run_python("-c", ON_DEVICES, trained, settings, env=with_devices(4))
    assert result.returncode == 0, result.stderr
    assert "4 x cpu" in result.stderr
    assert_same(tmp_path / "two", alone)
    assert_same(tmp_path / "four", alone)
    assert_same(tmp_path / "whole", train(tmp_path / "whole on one", **WHOLE))
    assert_same(tmp_path / "pairs", train(tmp_path / "pairs on one", pairs, **PAIRS))
    for probabilities in np.load(tmp_path / "whole.npy"):
        np.testing.assert_allclose(probabilities, model.probabilities(toy_text(40_000)), atol=1e-4)


MANY_CALLS = """
import jax.numpy as jnp
import numpy as np
from longrnn.runtime.sharding import Devices
from longrnn.stitch.seam import Seam
devices = Devices()
placing = devices.jit(lambda seam: devices.pinned(Seam((seam.forward[0] + jnp.mean(seam.forward[0] > 0),), ())))
seam = Seam((np.ones((4, 1024), np.float32),), ())
for program in (placing, devices.without_placing(placing)):
    for _ in range(1000):
        seam = program(seam)
print(*np.unique(seam.forward[0]))
"""


def test_many_programs_in_a_row_end_on_cpu_devices_that_have_no_thread_to_spare():
    result = run_python("-c", MANY_CALLS, env=with_devices(4) | {"PJRT_NPROC": "4"})
    assert (result.returncode, result.stdout) == (0, "2001.0\n"), result.stderr


def free_address():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{free.getsockname()[1]}"


def two_processes(folder, settings, second=("-m", "longrnn"), more=(), devices=1):
    """With `second`, the two have different Python stacks, which must not keep their programs from meeting."""
    command = [
        "train",
        write_jsonl(folder / "a.jsonl", DOCUMENTS),
        "--out",
        folder / "run",
        *flags(SETTINGS | settings),
    ]
    command += ["--coordinator", free_address(), "--num-processes", 2, "--process-id"]
    return run_both(folder, ["-m", "longrnn", *command, 0], [*second, *command, 1, *more], devices)


def run_both(folder, first, second, devices=1):
    processes = []
    # Files, since a full pipe would stop one process while the test waits for the other.
    for n, arguments in enumerate((first, second)):
        with (folder / f"{n}.out").open("w") as out, (folder / f"{n}.err").open("w") as err:
            call = [sys.executable, "-X", "faulthandler", *map(str, arguments)]
            processes.append(subprocess.Popen(call, stdout=out, stderr=err, env=with_devices(devices)))
    try:
        statuses = [process.wait(timeout=240) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [(folder / f"{n}.out").read_text() for n in range(2)] == ["", ""]
    return statuses, [(folder / f"{n}.err").read_text() for n in range(2)]


@pytest.mark.slow
def test_two_processes_stop_together_on_a_signal_to_one_and_resume(alone, tmp_path):
    statuses, errors = two_processes(tmp_path, RAGGED, ["-c", SIGNAL_AT_STEP, int(signal.SIGTERM), 6])
    (step,) = {int(re.search(r"saved at step (\d+)", error)[1]) for error in errors}  # at the end of the burst
    assert statuses == [143, 143] and 7 <= step <= 10, errors
    statuses, errors = two_processes(tmp_path, RAGGED, devices=2)
    assert statuses == [0, 0] and "2 x cpu in each of 2 processes" in errors[0], errors
    assert_same(tmp_path / "run", alone)


@pytest.mark.slow
def test_when_one_process_dies_the_other_ends_and_one_alone_resumes(alone, tmp_path):
    statuses, errors = two_processes(
        tmp_path, RAGGED | {"save_every": 4}, ["-c", SIGNAL_AT_STEP, int(signal.SIGKILL), 13]
    )
    assert statuses == [1, -9] and "Another process of this run has died" in errors[0], errors
    assert (tmp_path / "run" / "checkpoints" / "12").is_dir()
    assert_same(train(tmp_path / "run", **RAGGED), alone)


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    """The folder of the runs of two processes that a script has joined, and their standard error."""
    folder = tmp_path_factory.mktemp("joined")
    shutil.copytree(FIXTURES / "v1-ngrams", folder / "run-old")
    address = free_address()
    statuses, errors = run_both(folder, *(["-c", JOINED_BY_THE_SCRIPT, address, n, folder / "run"] for n in (0, 1)))
    assert statuses == [0, 0], errors
    return folder, errors


@pytest.mark.slow
def test_processes_that_a_script_joined_train_as_one_and_leave_a_validation_together(alone, joined):
    folder, errors = joined
    assert all("saved at step 10" in error for error in errors) and "Process 1: ZeroDivisionError" in errors[0]
    assert_same(folder / "run", alone)


@pytest.mark.slow
def test_one_processs_callback_ends_the_run_for_all_and_an_own_optimiser_resumes(joined):
    folder, errors = joined
    assert "A callback of process 1 ended the run at step 10: ZeroDivisionError" in errors[0]
    assert [row["step"] for row in metrics(folder / "run-own")] == [10, 20]
    assert json.loads((folder / "run-own" / "validation.json").read_text())["step"] == 10


@pytest.mark.slow
def test_processes_with_different_settings_are_refused(joined):
    assert all(re.search("differ in their .*lr", error) for error in joined[1])


@pytest.mark.slow
def test_an_earlier_releases_run_goes_on_in_several_processes(joined):
    old = joined[0] / "run-old"
    expected = json.loads((old / "expected.json").read_text())["next"]["loss"]
    assert metrics(old / "run")[-1]["loss"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "part"),
    [
        ("--devices 99", "--devices is 99"),
        ("--num-processes 2", "--coordinator and --process-id"),
        ("--coordinator 127.0.0.1 --num-processes 2 --process-id 0", "like 10.0.0.1:1234"),
        ("--coordinator 127.0.0.1:1 --num-processes 2 --process-id 2", "below 2"),
    ],
)
def test_a_launch_that_cannot_work_is_refused(cli, tmp_path, arguments, part):
    result = cli("train", write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), "--out", tmp_path / "run", *arguments.split())
    assert (result.status, part in result.err) == (2, True), result.err


WITH_A_SHORT_WAIT = """
import os, sys, time
from longrnn.config import Machine
from longrnn.errors import RunError
from longrnn.processes import jax_cluster
jax_cluster._WAITING_SECONDS = 2
flags = os.environ["XLA_FLAGS"]
try:
    processes = jax_cluster.Processes(Machine(coordinator=sys.argv[1], num_processes=2, process_id=int(sys.argv[2])))
    assert os.environ["XLA_FLAGS"] == flags
    processes.gather(0)
    time.sleep(4 * processes.index)
    processes.gather(0)
except RunError as error:
    print(error.__context__, file=sys.stderr, flush=True)
os._exit(0)
"""


@pytest.mark.slow
def test_the_time_that_a_process_waits_for_another_is_ours_to_set_and_not_xla_s_half_hour(tmp_path):
    address = free_address()
    _, errors = run_both(tmp_path, *(["-c", WITH_A_SHORT_WAIT, address, n] for n in (0, 1)))
    assert "Timed out waiting 2000ms" in "".join(errors), errors
