"""Two real processes on loopback, each with a host's name and a disk of its own."""

import json
import os
import socket
import subprocess
import sys

import pytest

from longrnn import LongRNNError
from tests.training.runs import final_state, losses, train

# One launch does several runs, since joining and compiling take most of the time.
ON_HOSTS = """
import json, socket, sys
from pathlib import Path
import longrnn
from longrnn.storage import model_folder
from tests.training.runs import DOCUMENTS, SETTINGS
folder, address, index, runs = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), json.loads(sys.argv[4])
launch = {"coordinator": address, "num_processes": 2, "process_id": index}
for hosts, name, steps in runs:
    socket.gethostname = lambda: hosts[index]
    try:
        model = longrnn.train(DOCUMENTS, folder / hosts[index] / name, steps=steps, **SETTINGS, **launch)
        print(model_folder.load(model.path).training["run_ended_at"])
    except longrnn.LongRNNError as error:
        print(error)
"""
RUNS = [
    (("ash", "birch"), "unbroken", 40),
    (("ash", "birch"), "moved", 20),
    (("cedar", "birch"), "moved", 40),
    (("birch", "ash"), "moved", 40),
]


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    """The hosts' disks, and for each process its runs' outcomes and its standard error."""
    folder = tmp_path_factory.mktemp("hosts")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    processes = []
    for index in range(2):
        call = [sys.executable, "-c", ON_HOSTS, str(folder), address, str(index), json.dumps(RUNS)]
        with (folder / f"{index}.out").open("w") as out, (folder / f"{index}.err").open("w") as err:
            processes.append(subprocess.Popen(call, stdout=out, stderr=err, env=os.environ | {"JAX_PLATFORMS": "cpu"}))
    try:
        statuses = [process.wait(timeout=240) for process in processes]
    finally:
        for process in processes:
            process.kill()
    errors = [(folder / f"{index}.err").read_text() for index in range(2)]
    assert statuses == [0, 0], errors
    return folder, [(folder / f"{index}.out").read_text().splitlines() for index in range(2)], errors


@pytest.mark.slow
def test_the_process_that_has_the_run_leads_it_to_the_same_bits(launched):
    folder, _, errors = launched
    assert "which process 1 has on ash" in errors[1] and "Resuming from step 20" in errors[1]
    moved = folder / "ash" / "moved"
    unbroken = folder / "ash" / "unbroken"
    assert (final_state(moved), losses(moved)) == (final_state(unbroken), losses(unbroken))
    assert not (folder / "birch" / "moved" / "run.json").exists()


@pytest.mark.slow
def test_every_process_gets_the_model(launched):
    _, outcomes, _ = launched
    assert [[lines[0], lines[1], lines[3]] for lines in outcomes] == [["40", "20", "40"]] * 2


@pytest.mark.slow
def test_a_run_whose_host_is_gone_says_so_and_does_not_begin_again(launched):
    folder, outcomes, errors = launched
    assert "resumes only with that host" in errors[0]
    for lines in outcomes:
        assert f"cannot resume: it was kept in {folder / 'ash' / 'moved'} on the host ash" in lines[2]
    assert not (folder / "cedar").exists()
    with pytest.raises(LongRNNError, match=r"on the host ash.*copy its folder"):
        train(folder / "birch" / "moved")
