"""Which GPUs each process takes: processes that see the same ones divide them.

JAX gives a process all that it sees or, under Slurm, the one with the task's number on its node, which does not exist
if Slurm shows the task only its own. Ordinals cannot tell those cases apart, so GPUs are known by their UUIDs.
"""

import importlib.util
import os
from collections.abc import Callable

import jax

from longrnn.errors import LongRNNError
from longrnn.hardware import cuda_driver
from longrnn.system.units import counted

_CHOSEN_BY_THE_USER = ("JAX_LOCAL_DEVICE_IDS", "JAX_CUDA_VISIBLE_DEVICES")


def take_own(index: int, gather: Callable[[list[str]], list[list[str]]]) -> None:
    """Restrict JAX to this process's GPUs. Call it once the processes have met, and before JAX looks for devices."""
    chosen = any(os.environ.get(name) for name in _CHOSEN_BY_THE_USER)
    ordinals = divide(gather(cuda_driver.uuids() if _uses_cuda() and not chosen else []))[index]
    if ordinals:
        jax.config.update("jax_cuda_visible_devices", ",".join(map(str, ordinals)))


def divide(seen: list[list[str]]) -> list[list[int]]:
    """Give the ordinals of the GPUs that each process takes, from the UUIDs that each sees."""
    users: dict[frozenset[str], list[int]] = {}
    for process, uuids in enumerate(seen):
        if uuids:
            users.setdefault(frozenset(uuids), []).append(process)
    ordinals: list[list[int]] = [[] for _ in seen]
    owners: dict[str, int] = {}
    for pool, processes in users.items():
        for uuid in pool:
            if (other := owners.setdefault(uuid, processes[0])) != processes[0]:
                raise LongRNNError(
                    f"Processes {other} and {processes[0]} see some of the same GPUs, but not all. Give each its own "
                    "with CUDA_VISIBLE_DEVICES, or let both see the same ones."
                )
        if not (each := len(pool) // len(processes)):
            raise LongRNNError(
                f"Processes {', '.join(map(str, processes))} have {counted(len(pool), 'GPU')} between them, and each "
                "needs its own. Start fewer on that machine, or set JAX_PLATFORMS=cpu."
            )
        for turn, process in enumerate(processes):
            own = seen[processes[0]][turn * each : (turn + 1) * each]
            ordinals[process] = sorted(map(seen[process].index, own))
    return ordinals


def _uses_cuda() -> bool:
    if platforms := jax.config.values["jax_platforms"]:
        return not {"cuda", "gpu"}.isdisjoint(platforms.split(","))
    return any(importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))
