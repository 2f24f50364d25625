"""Joining a run's processes, finding the one that has its folder, and sharing its model.

A process's index says nothing about its host, which may change from one start to the next.
"""

import contextlib
import json
import logging
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from longrnn.config import Machine
from longrnn.errors import LongRNNError
from longrnn.processes.cluster import Cluster
from longrnn.storage import model_folder
from longrnn.storage.checkpoint_folder import peek
from longrnn.storage.history import METRICS, VALIDATION
from longrnn.storage.run_folder import HOLDER, RunFolder
from longrnn.system.files import Json, scratch_folder, write_json

log = logging.getLogger(__name__)


class _Holding(NamedTuple):
    """What one process finds at its --out. Of two, the greater has more of the run."""

    step: int
    """That of the latest whole checkpoint, or -1."""
    has_results: bool
    has_run: bool
    place: Json
    """The name of the `host`, and the `folder` there."""
    holder: Json | None
    """The place that had the run when this host last took part."""


def join(machine: Machine) -> Cluster:
    """Join the processes that the settings name or, if they name none, those that the caller's JAX has joined."""
    machine.check_processes()
    jax = sys.modules.get("jax")  # without importing it, the caller cannot have joined any
    count = machine.num_processes or (jax.process_count() if jax and jax.distributed.is_initialized() else 1)
    if count == 1 and not machine.detect_cluster:
        return Cluster()
    from longrnn.processes.jax_cluster import Processes

    return Processes(machine)


def choose_leader(cluster: Cluster, folder: RunFolder) -> None:
    """Let the process with the latest whole checkpoint lead. Refuse a run that has begun and that none of them has."""
    if cluster.count == 1 and folder.exists():
        return
    with cluster.together():
        own = _holding(folder)
    holdings = [_Holding(*each) for each in cluster.gather(own)]
    cluster.leader = max(range(cluster.count), key=lambda index: holdings[index][:3])
    best = holdings[cluster.leader]
    witnesses = sorted({each.place["host"] for each in holdings if each.holder})
    for each in holdings:
        if each.holder and not best.has_results and not (best.has_run and each.holder == best.place):
            raise LongRNNError(
                f"The run {folder.name} cannot resume: it was kept in {each.holder['folder']} on the host "
                f"{each.holder['host']}, and no process has it now. Include that host, or copy its folder to --out on "
                f"one of these. To begin again at step 0, name another --out or remove {folder.name} on "
                f"{', '.join(witnesses)}. A bucket's URL as --out outlasts any host."
            )


def note_leader(cluster: Cluster, folder: RunFolder) -> None:
    """Leave word of where the run is with each host that cannot see it, so that none later takes it for a new one."""
    holder = cluster.leading(_place(folder))
    apart = folder.on_disk and not cluster.leads and not folder.exists()
    if apart and not folder.strangers():
        with contextlib.suppress(OSError):  # only the leader needs a folder that it can write
            folder.path.mkdir(parents=True, exist_ok=True)
            write_json(folder.path / HOLDER, holder)
    if any(cluster.gather(apart)) and cluster.leads:
        log.info(
            f"Not all processes can see {folder.name}, which process {cluster.leader} has on {holder['host']}. The run "
            "resumes only with that host among them. A bucket's URL as --out would outlast it."
        )


@contextlib.contextmanager
def leading_model(cluster: Cluster, run: Path) -> Iterator[Path]:
    """Give a folder with the leader's model: `run` itself, or a passing copy where that has another model or none."""
    try:
        own = model_folder.identity(model_folder.find(run))
    except (LongRNNError, OSError):
        own = None
    identities = cluster.gather(own)
    if len(set(identities)) == 1 or identities[cluster.leader] is None:
        yield run
        return
    paths = [*model_folder.find(run).glob("model.*"), run / METRICS, run / VALIDATION] if cluster.leads else []
    files = {path.name: np.fromfile(path, np.uint8) for path in paths if path.is_file() and path.stat().st_size}
    files = cluster.leading_arrays(files)
    if own == identities[cluster.leader]:
        files.clear()
        yield run
        return
    with scratch_folder() as copy:
        for name in list(files):
            files.pop(name).tofile(copy / name)
        yield copy


def _holding(folder: RunFolder) -> _Holding:
    with contextlib.suppress(OSError, ValueError):
        if not folder.exists():
            return _Holding(-1, False, False, _place(folder), json.loads((folder.path / HOLDER).read_bytes()))
        record = peek(folder.checkpoints)
        return _Holding(record["progress"]["step"] if record else -1, folder.has_results(), True, _place(folder), None)
    return _Holding(-1, False, False, _place(folder), None)


def _place(folder: RunFolder) -> Json:
    return {"host": socket.gethostname(), "folder": str(folder.path.absolute())}
