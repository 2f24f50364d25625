"""The memory plan: the fastest split that fits, known before the first step.

A formula picks a split, or refuses. Then every program of the run is compiled, which allocates none of their buffers
and is not repeated later, and XLA's own analysis replaces the formula. If that is too much, the next split is tried.
"""

import dataclasses
import itertools
import math
import time

import jax
import numpy as np

from longrnn import allocator, host
from longrnn.config import Config
from longrnn.device import Budget, on_cpu, program_bytes, tree_bytes, used_bytes
from longrnn.kernels.native import thread_count
from longrnn.sizes import MIB, format_size
from longrnn.training.checkpoints import writing_bytes
from longrnn.training.events import Plan
from longrnn.training.keeper import saves_a_copy
from longrnn.training.optimiser import Updater, weight_names
from longrnn.training.steps import Split
from longrnn.training.stopping import Limits
from longrnn.training.task import Splitter, Task

_COMPILER_BYTES = 96 * MIB
"""What compiling may add to the process. Once it is done, the process is measured instead."""
_RESERVE_BYTES = 80 * MIB
"""Orbax's threads, the order of the data, shelves, decoding, and what the allocator keeps."""
_THREAD_BYTES = 2 * MIB
"""A thread's stack, and the kernel's scratch space."""
_VALIDATION_BYTES = 96 * MIB
_LARGEST_POOL = 96 * MIB
"""A larger step computes for so long that fresh huge pages cost it little."""
_ROUNDING = 16 * MIB
"""The process's size varies a little from run to run, which should seldom change the split, and so the bits."""

POOL, SAVING = "kept for reuse, which is faster", "best model and saving"
_PROCESS, _WEIGHTS, _WORK = "in use, with compiled programs", "weights and optimiser", "windows"


class Planner:
    def __init__(self, task: Task, updater: Updater, limits: Limits, peak_before: int) -> None:
        """`peak_before` is the process's peak before the data was read, which is not this run's doing."""
        self._task, self._updater, self._limits, self._peak_before = task, updater, limits, peak_before
        self._budget = Budget.of(task.config.machine.memory)
        self._splits = task.splits()
        self._process = _process_bytes() + on_cpu() * _COMPILER_BYTES

    def plan(self, preferred: Split | None = None) -> tuple[Plan, Split]:
        """Plan, and set the task up to match. `preferred`, a resumed run's split, is kept if it fits."""
        task, splits, limit = self._task, self._splits, self._budget.limit
        fixed = self._fixed(task, self._process)
        room = limit - sum(fixed.values())
        if preferred and not (splits.allows(preferred) and splits.estimate(preferred) <= 2 * room):
            preferred = None
        if (least := _least_work(task, splits)) > room and not preferred:
            return self._described(splits.smallest(), fixed | {_WORK: least}), splits.smallest()
        split, rate = preferred or splits.fastest(room) or splits.smallest(), _matrix_rate()
        task.network.lower_initial().compile()  # so that the process is measured with it; its buffers are the weights
        while True:
            steps = task.make_steps(split)
            work = program_bytes([*steps.lower(), self._updater.lower(task.network.shapes)])
            step_work = work * task.place.devices.sharing_memory + splits.host_bytes(split)
            work, fixed = max(step_work, _saving_work(task)), self._fixed(task, _process_bytes())
            spare = limit - sum(fixed.values())
            if work <= spare and task.data.valid:
                # Validation gets what a step takes, or what it needs to run at full speed if that is more.
                wanted = min(max(work, _VALIDATION_BYTES), spare - on_cpu() * _COMPILER_BYTES // 4)
                work, fixed = max(work, task.plan_validation(wanted)), self._fixed(task, _process_bytes())
                spare = limit - sum(fixed.values())
            smaller = splits.fastest(splits.estimate(split) * min(0.9, spare / work)) or splits.smallest()
            if work <= spare or splits.estimate(smaller) >= splits.estimate(split):
                task.steps = steps
                pool = allocator.pool_bytes(step_work, min(spare - work, _LARGEST_POOL)) if on_cpu() else 0
                return self._described(split, fixed | {_WORK: work} | ({POOL: pool} if pool else {}), rate), split
            split = smaller

    def _fixed(self, task: Task, process: int) -> dict[str, int]:
        """What does not depend on the split."""
        each, place, carries = _weight_sizes(task), task.place, task.carry_bytes
        size, copies = sum(each), len(weight_names(task.config.optimiser))
        # Processes add up their gradients through two flat copies.
        held = ((copies + 1 + 2 * (place.cluster.count > 1)) * size + task.mask_bytes) * place.devices.sharing_memory
        if not on_cpu():
            return {_PROCESS: process, _WEIGHTS: held + carries, "reserve": _RESERVE_BYTES}
        saving = (copies + 1) * size + carries + writing_bytes([carries, *each * (copies + 1)])
        return {
            _PROCESS: process,
            _WEIGHTS: held + carries,
            SAVING: size + saving if saves_a_copy(size) else size * bool(task.data.valid),
            "reserve": _RESERVE_BYTES + thread_count() * _THREAD_BYTES,
        }

    def _advice(self, needed: int, *, compiled: bool) -> str:
        task, config, limit = self._task, self._task.config, self._budget.limit
        code = on_cpu() * task.code_bytes

        def fits(config: Config) -> bool:
            other = type(task)(config, task.data, task.place)
            return sum(self._fixed(other, self._process + code).values()) + _least_work(other, other.splits()) <= limit

        options = []
        free_hand = dataclasses.replace(config, machine=dataclasses.replace(config.machine, window=None, remat="auto"))
        if (config.machine.window or config.machine.remat != "auto") and fits(free_hand):
            options.append("leaving out --window and --remat")
        else:
            sizes = [1 << power for power in reversed(range(3, (config.model.hidden_size - 1).bit_length()))]
            smaller = (
                dataclasses.replace(config, model=dataclasses.replace(config.model, hidden_size=n)) for n in sizes
            )
            options += [f"--hidden-size {c.model.hidden_size}" for c in itertools.islice(filter(fits, smaller), 1)]
        enough = 32 * math.ceil((1.03 * (needed if compiled else needed + code) / MIB + 32) / 32)
        options.append(f"--memory {enough}MiB" if enough * MIB <= Budget.of(None).limit else "a larger machine")
        weights = format_size(self._fixed(task, 0)[_WEIGHTS])
        process = f", and the process itself {format_size(self._process)}" if on_cpu() else ""
        ways = " or ".join(options)
        return f"{self._budget.shortfall(needed)} The weights and optimiser take {weights}{process}: try {ways}."

    def _described(self, split: Split, breakdown: dict[str, int], rate: float | None = None) -> Plan:
        task, network, given = self._task, self._task.network, self._task.data.counts["given"]
        so_far = host.peak_bytes() if on_cpu() else 0
        if so_far > max(self._peak_before, sum(breakdown.values())):
            breakdown["more while reading and compiling"] = so_far - sum(breakdown.values())
        peak, shape = sum(breakdown.values()), max(split.shapes, key=math.prod)
        fits = peak <= self._budget.limit
        devices, processes = task.place.devices, task.place.cluster.count
        where = f"{devices.count} x " * (devices.count > 1) + devices.all[0].device_kind
        where += f" in each of {processes} processes" * (processes > 1)
        return Plan(
            fits=fits,
            peak_bytes=peak,
            memory_bytes=self._budget.limit,
            breakdown=breakdown,
            window=shape.window,
            lanes=shape.lanes,
            remat=split.remat,
            kernel="native" if network.native else "portable",
            device=f"{where}, {task.config.machine.dtype}, kernel {network.kernel}",
            settings=task.config.flat(),
            parameters=sum(array.size for array in network.shapes.values()),
            seconds_per_step=self._splits.seconds(split, rate or _matrix_rate()),
            steps_per_epoch=task.lanes.steps_per_epoch,
            most_steps=self._limits.most_steps,
            documents=given.documents,
            positions=given.positions,
            spans=given.spans,
            data={name: dataclasses.asdict(counts) for name, counts in task.data.counts.items() if name != "given"},
            warnings=task.data.warnings,
            advice=None if fits else self._advice(peak, compiled=rate is not None),
            features=getattr(task.data.encoder, "names", None),
        )


def _weight_sizes(task: Task) -> list[int]:
    return [tree_bytes(array) for array in task.network.shapes.values()]


def _least_work(task: Task, splits: Splitter) -> int:
    return max(splits.estimate(splits.smallest()), _saving_work(task))


def _saving_work(task: Task) -> int:
    """Large weights are saved between steps, in the memory that those use."""
    each = _weight_sizes(task)
    return 0 if saves_a_copy(sum(each)) else max(sum(each) + max(each), writing_bytes(each * 3))


def _process_bytes() -> int:
    allocator.release()
    return _ROUNDING * math.ceil(used_bytes() / _ROUNDING)


def _matrix_rate() -> float:
    """Floating-point operations a second."""
    size = 512 if on_cpu() else 2048
    matrix, times = jax.device_put(np.ones((size, size), np.float32)), []
    for _ in range(6):
        start = time.perf_counter()
        (matrix @ matrix).block_until_ready()
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)
