"""A run folder that only one of several hosts can see: finding it again, and sharing its model.

A process's index says nothing about its host, which may change from one start to the next.
"""

import contextlib
import logging
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from longrnn.errors import LongRNNError
from longrnn.processes.cluster import Cluster
from longrnn.storage import model_folder
from longrnn.storage.checkpoint_folder import peek
from longrnn.storage.history import METRICS, VALIDATION
from longrnn.storage.run_folder import RunFolder, held_elsewhere
from longrnn.system.files import scratch_folder

log = logging.getLogger(__name__)


class _Holding(NamedTuple):
    """What one process finds at its --out."""

    step: int
    """That of the latest whole checkpoint, or -1."""
    has_results: bool
    has_run: bool
    place: list[str]
    """The host's name, and the folder there."""
    holder: list[str] | None
    """The place that had the run when this host last took part."""


def choose_leader(cluster: Cluster, folder: RunFolder) -> None:
    """Let the process with the latest whole checkpoint lead. Refuse a run that has begun and that none of them has."""
    if cluster.count == 1:
        return
    holdings = [_Holding(*each) for each in cluster.gather(_holding(folder))]
    cluster.leader = max(range(cluster.count), key=lambda index: holdings[index][:3])
    best = holdings[cluster.leader]
    if best.has_results:
        return
    for each in holdings:
        if each.holder and not (best.has_run and each.holder == best.place):
            witnesses = sorted({other.place[0] for other in holdings if other.holder})
            raise held_elsewhere(folder.name, each.holder, witnesses)


def note_leader(cluster: Cluster, folder: RunFolder) -> None:
    """Leave word of where the run is with each host that cannot see it, so that none later takes it for a new one."""
    if cluster.count == 1:
        return
    holder = cluster.leading(_place(folder))
    if cluster.leads and cluster.leader:
        log.info(f"Process {cluster.leader}, on {holder[0]}, has the run folder.")
    apart = folder.on_disk and not cluster.leads and not folder.exists()
    if apart:
        with contextlib.suppress(OSError):  # only the leader needs a folder that it can write
            folder.note_holder(holder)
    if any(cluster.gather(apart)) and cluster.leads:
        log.info(
            f"Not all processes can see {folder.name}, which is on {holder[0]}. The run resumes only with that host "
            "among them. A bucket's URL as --out would outlast it."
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
    names = (model_folder.DESCRIPTION, model_folder.WEIGHTS)
    files = {name: np.fromfile(model_folder.find(run) / name, np.uint8) for name in names} if cluster.leads else {}
    if cluster.leads:  # for the model's history and scores
        files |= {name: np.fromfile(run / name, np.uint8) for name in (METRICS, VALIDATION) if (run / name).is_file()}
    files = cluster.leading_arrays({name: content for name, content in files.items() if content.size})
    if own == identities[cluster.leader]:
        files.clear()
        yield run
        return
    with scratch_folder() as copy:
        for name in list(files):
            files.pop(name).tofile(copy / name)
        yield copy


def _holding(folder: RunFolder) -> _Holding:
    try:
        if not folder.exists():
            return _Holding(-1, False, False, _place(folder), folder.holder())
        record = peek(folder.checkpoints)
        return _Holding(record["progress"]["step"] if record else -1, folder.has_results(), True, _place(folder), None)
    except OSError:
        return _Holding(-1, False, False, _place(folder), None)


def _place(folder: RunFolder) -> list[str]:
    return [socket.gethostname(), str(folder.path.absolute())]
