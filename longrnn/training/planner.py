"""The memory plan: the fastest split that fits, known before the first step.

A formula picks a split, or refuses. Then every program of the run is compiled, which allocates none of their buffers
and is not repeated later, and XLA's own analysis replaces the formula. If that is too much, the next split is tried.

Each part of the plan is a `Footprint`, of which the platform says what counts against `--memory`. Beside an
accelerator, the host's part must fit in the host's free memory too.
"""

import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from longrnn.config import Config
from longrnn.data.shards import SHARDS_AT_ONCE, row_bytes
from longrnn.hardware.platforms import Footprint
from longrnn.runtime.budget import Budget, in_use, program_bytes, tree_bytes, warn_if_unenforced, with_retained
from longrnn.spelling import spell
from longrnn.system import allocator, host
from longrnn.system.stages import stage
from longrnn.system.units import MIB, format_size
from longrnn.training.bursts import Bursts
from longrnn.training.learner import Learner, ShapeChooser
from longrnn.training.optimiser import Updater
from longrnn.training.progress import Plan
from longrnn.training.stopping import Limits
from longrnn.training.updates import UpdateShape

_COMPILER_BYTES = 96 * MIB
"""What compiling may add to the process. Once it is done, the process is measured instead."""
_RESERVE_BYTES = 80 * MIB
"""The writer's and uploader's threads, the order of the data, shelves, decoding, and what the allocator keeps."""
_THREAD_BYTES = 2 * MIB
"""A thread's stack, and the kernel's scratch space."""
_VALIDATION_BYTES = 96 * MIB
_LARGEST_POOL = 96 * MIB
"""A larger step computes for so long that fresh huge pages cost it little."""
_ROUNDING = 16 * MIB
"""The process's size varies a little from run to run, which should seldom change the split, and so the bits."""
_SHARDS_IN_A_BUDGET = 64

LONG_UPDATE_SECONDS = 0.5
"""A signal should not have to wait for an update that takes longer."""

POOL = "kept for reuse, which is faster"
SAVING = "best model and saving"
_PROCESS = "in use, with compiled programs"
_WEIGHTS = "weights and optimiser"
_DATA = "training data"
_WORK = "windows"
_RETAINED = "freed, but kept by malloc"
_START = "more while reading and compiling"

Parts = Mapping[str, Footprint]


class Planner:
    """Chooses how a task's updates are cut up, and says what the run will take."""

    def __init__(self, task: Learner, updater: Updater, limits: Limits, peak_before: int) -> None:
        """`peak_before` is the process's peak before the data was read, which is not this run's doing."""
        self._task = task
        self._updater = updater
        self._limits = limits
        self._peak_before = peak_before
        self._platform = task.place.devices.platform
        self._budget = Budget.of(task.config.machine.memory)
        self._splits = task.splits()
        task.shard_bytes = min(task.shard_bytes, 1 << (self._budget.limit // _SHARDS_IN_A_BUDGET).bit_length() >> 1)
        self._data = Footprint(device=min(SHARDS_AT_ONCE * task.shard_bytes, _corpus_bytes(task)))
        """What the shards take: at first by a formula, and then as they are for a split."""
        self._uncompiled = _process(more_host=_COMPILER_BYTES)
        warn_if_unenforced(task.config.machine.memory)

    def plan(self, preferred: UpdateShape | None = None) -> tuple[Plan, UpdateShape]:
        """Plan the run's memory, and set the task up to match. A resumed run's `preferred` split is kept if it fits."""
        task = self._task
        splits = self._splits
        fixed = self._fixed(task, self._uncompiled)
        room = self._budget.room(self._total(fixed))
        if preferred and not (splits.allows(preferred) and splits.estimate(preferred) <= 2 * room):
            preferred = None
        if (least := self._least_work(task, splits)) > room and not preferred:
            return self._described(splits.smallest(), fixed, {_WORK: least}), splits.smallest()
        split = preferred or splits.fastest(room) or splits.smallest()
        rate = None
        while True:
            # A signal cannot cut one call short, so a long update goes in stages.
            fusing = splits.seconds(split, self._platform.usual_rate) <= LONG_UPDATE_SECONDS
            bursts = task.make_bursts(split, self._updater, fusing=fusing)
            self._data = bursts.steps.source.footprint
            step_work, work = self._compiled_work(bursts, split)
            rate = rate or self._matrix_rate()
            fixed = self._fixed(task, _process())
            spare = self._budget.room(self._total(fixed))
            smaller = splits.fastest(splits.estimate(split) * min(0.9, spare / work)) or splits.smallest()
            if work <= spare or splits.estimate(smaller) >= splits.estimate(split):
                task.bursts = bursts
                pool = self._platform.pool_bytes(step_work, min(spare - work, _LARGEST_POOL))
                return self._described(split, fixed, {_WORK: work, POOL: pool}, rate), split
            split = smaller

    def _charged(self, footprint: Footprint) -> int:
        return self._task.place.devices.charged(footprint)

    def _total(self, parts: Parts) -> int:
        return sum(map(self._charged, parts.values()))

    def _spare(self, more: int = 0) -> int:
        """Give what the budget leaves for windows, with the process as it is now and `more` taken."""
        return self._budget.room(self._total(self._fixed(self._task, _process())) + more)

    def _compiled_work(self, bursts: Bursts, split: UpdateShape) -> tuple[int, int]:
        """Compile everything. Give what an update's largest program takes, and the most that any work does."""
        task = self._task
        estimate = self._splits.footprint(split).device
        if self._charged(Footprint(host=_COMPILER_BYTES)):  # each compiler at work would count against --memory
            for program in self._other_programs():  # so that the process is measured with them
                program.compile()
            step_work = self._charged(Footprint(program_bytes(bursts.lower(), estimate)))
            work = max(step_work, self._saving_work(task))
            return step_work, max(work, self._validation_work(work))
        stage("compiling")
        with ThreadPoolExecutor(host.thread_count(), "longrnn-compile") as threads:
            programs = []
            for program in bursts.lower():
                threads.submit(program.compile)  # of which any error comes again below
                programs.append(program)
            for program in self._other_programs():
                threads.submit(program.compile)
            validation = self._validation_work(estimate)
        step_work = self._charged(Footprint(program_bytes(programs, estimate)))
        return step_work, max(step_work, validation, self._saving_work(task))

    def _other_programs(self) -> Iterator[jax.stages.Lowered]:
        """Lower what makes the first weights, whose buffers those are, and the product that `_matrix_rate` times."""
        yield self._task.network.lower_initial()
        size = self._platform.probe_size
        yield _squared.lower(jax.ShapeDtypeStruct((size, size), np.float32), self._platform.matmul_precision)

    def _validation_work(self, step_work: int) -> int:
        """Plan validation in what a step takes, or in what it needs to run at full speed if that is more."""
        if not self._task.data.valid or step_work > self._spare():
            return 0
        room = self._spare(self._charged(Footprint(host=_COMPILER_BYTES // 4)))
        return self._task.plan_validation(min(max(step_work, _VALIDATION_BYTES), room))

    def _least_work(self, task: Learner, splits: ShapeChooser) -> int:
        return max(splits.estimate(splits.smallest()), self._saving_work(task))

    def _saving_work(self, task: Learner) -> int:
        """Give what it takes to save large weights between steps, in the memory that those use."""
        each = _weight_sizes(task)
        if self._platform.saves_a_copy(sum(each)):
            return 0
        return self._charged(Footprint(host=sum(each) + max(each)))

    def _fixed(self, task: Learner, process: Footprint) -> Parts:
        """Give the parts of the plan that do not depend on the split."""
        each = _weight_sizes(task)
        size = sum(each)
        carries = task.carry_bytes
        state = self._updater.state_sizes(task.network.shapes)
        copies = 3  # the weights, their average, and the gradient or, on the host, the best model
        flat_copies = 2 if task.place.cluster.count > 1 else 0  # through which processes add up their gradients
        weights = (copies + flat_copies) * size + sum(state) + task.mask_bytes + carries // task.place.devices.count
        if self._platform.saves_a_copy(size):
            model = 3 * size  # its copy, that in the stored layout, and the file's bytes
            saving = model + copies * size + sum(state) + carries
        else:
            saving = size if task.data.valid else 0
        return {
            _PROCESS: process,
            _WEIGHTS: Footprint(device=weights),
            _DATA: self._data,
            SAVING: Footprint(host=saving),
            "reserve": Footprint(self._platform.reserve_bytes, _RESERVE_BYTES + host.thread_count() * _THREAD_BYTES),
        }

    def _advice(self, needed: int, *, compiled: bool) -> str:
        task = self._task
        config = task.config
        code = self._charged(Footprint(host=task.code_bytes))

        def fits(config: Config) -> bool:
            other = type(task)(config, task.data, task.place)
            fixed = self._total(self._fixed(other, self._uncompiled))
            return fixed + code + with_retained(self._least_work(other, other.splits())) <= self._budget.limit

        options = []
        free_hand = dataclasses.replace(config, machine=dataclasses.replace(config.machine, window=None, remat="auto"))
        if (config.machine.window or config.machine.remat != "auto") and fits(free_hand):
            options.append("leaving out --window and --remat")
        elif not config.own.network:
            kernel = self._platform.kernel_for_estimates(config.machine.kernel)
            machine = dataclasses.replace(config.machine, kernel=kernel)
            sizes = [1 << power for power in reversed(range(3, (config.model.hidden_size - 1).bit_length()))]
            models = (dataclasses.replace(config.model, hidden_size=size) for size in sizes)
            smaller = (dataclasses.replace(config, model=model, machine=machine) for model in models)
            options += [f"--hidden-size {c.model.hidden_size}" for c in itertools.islice(filter(fits, smaller), 1)]
        enough = 32 * math.ceil((1.03 * (needed if compiled else needed + code) / MIB + 32) / 32)
        obtainable = self._platform.obtainable_bytes() or math.inf
        options.append(f"--memory {enough}MiB" if enough * MIB <= obtainable else "a larger machine")
        if config.own.network:
            options.append("a smaller network")
        weights = format_size(self._charged(self._fixed(task, Footprint())[_WEIGHTS]))
        process = format_size(self._charged(self._uncompiled))
        return (
            f"{self._budget.shortfall(needed)} The weights and optimiser take {weights}, and the process itself "
            f"{process}: try {' or '.join(options)}."
        )

    def _described(self, split: UpdateShape, fixed: Parts, work: dict[str, int], rate: float | None = None) -> Plan:
        task = self._task
        network = task.network
        given = task.data.counts["given"]
        charges = {name: self._charged(part) for name, part in fixed.items()} | work
        charges[_RETAINED] = self._platform.retention().beside(work[_WORK])
        so_far = self._charged(Footprint(host=host.peak_bytes()))
        if so_far > max(self._peak_before, sum(charges.values())):
            charges[_START] = so_far - sum(charges.values())
        peak = sum(charges.values())
        beside = self._uncharged_host_bytes([*fixed.values(), self._splits.footprint(split)])
        advice = None
        if peak > self._budget.limit:
            advice = self._advice(peak, compiled=rate is not None)
        elif beside > (usable := host.usable_bytes()):
            smaller = "network" if task.config.own.network else "--hidden-size"
            advice = (
                f"Beside the {self._platform.name}, this needs {format_size(beside)} of the host's memory, mostly to "
                f"save the weights, and {format_size(usable)} is free. Free some, or try a smaller {smaller}."
            )
        shape = max(split.shapes, key=math.prod)
        return Plan(
            fits=advice is None,
            peak_bytes=peak,
            memory_bytes=self._budget.limit,
            breakdown={name: size for name, size in charges.items() if size},
            window=shape.window * task.config.model.stride,
            lanes=shape.lanes,
            remat=split.remat,
            kernel=network.backend.name,
            device=f"{self._where()}, {task.config.machine.dtype}, kernel {network.backend.description}",
            settings=task.config.flat(),
            parameters=sum(array.size for array in network.shapes.values()),
            seconds_per_step=self._splits.seconds(split, rate or self._matrix_rate()),
            steps_per_epoch=task.lanes.steps_per_epoch,
            most_steps=self._limits.most_steps,
            documents=given.documents,
            positions=given.positions,
            spans=given.spans,
            data={name: dataclasses.asdict(counts) for name, counts in task.data.counts.items() if name != "given"},
            warnings=[spell(warning) for warning in (*task.data.warnings, *self._splits.warnings())],
            advice=advice and spell(advice),
            features=task.data.encoder.spec.feature_names,
            host_bytes=beside,
        )

    def _uncharged_host_bytes(self, parts: list[Footprint]) -> int:
        """Give the host memory that `--memory` does not cover."""
        total = sum(part.host for part in parts)
        return total - self._charged(Footprint(host=total))

    def _where(self) -> str:
        devices, cluster = self._task.place
        kind = devices.all[0].device_kind
        own = f"{devices.count} x {kind}" if devices.count > 1 else kind
        return f"{own} in each of {cluster.count} processes" if cluster.count > 1 else own

    def _matrix_rate(self) -> float:
        """Measure the floating-point operations a second in a large float32 product."""
        size = self._platform.probe_size
        matrix = jax.device_put(np.ones((size, size), np.float32))
        times = []
        for _ in range(6):
            start = time.perf_counter()
            _squared(matrix, self._platform.matmul_precision).block_until_ready()
            times.append(time.perf_counter() - start)
        return 2 * size**3 / min(times)


@functools.partial(jax.jit, static_argnums=1)
def _squared(matrix: jax.Array, precision: str | None) -> jax.Array:
    return jax.numpy.matmul(matrix, matrix, precision=precision)


def _weight_sizes(task: Learner) -> list[int]:
    return [tree_bytes(array) for array in task.network.shapes.values()]


def _corpus_bytes(task: Learner) -> int:
    corpus = task.data.train
    return sum(len(column) * row_bytes(column) for column in (corpus.inputs, corpus.targets) if column is not None)


def _process(more_host: int = 0) -> Footprint:
    """Measure what the process holds now, rounded up."""
    allocator.release()
    on_device, on_host = (_ROUNDING * math.ceil(size / _ROUNDING) for size in in_use())
    return Footprint(on_device, on_host + more_host)
