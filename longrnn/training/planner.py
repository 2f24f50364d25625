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
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from longrnn.config import Config
from longrnn.data.shards import SHARDS_AT_ONCE, row_bytes
from longrnn.hardware.platforms import Footprint
from longrnn.runtime.budget import (
    Budget,
    compiled,
    in_use,
    program_bytes,
    tree_bytes,
    warn_if_unenforced,
    with_retained,
)
from longrnn.spelling import spell
from longrnn.system import allocator, host
from longrnn.system.stages import stage
from longrnn.system.units import MIB, format_size
from longrnn.training.bursts import Bursts, bursts_of
from longrnn.training.learner import Learner
from longrnn.training.progress import Plan
from longrnn.training.stopping import Limits
from longrnn.training.updates import UpdateShape

_COMPILER_BYTES = 96 * MIB
"""What compiling may add to the process. Once it is done, the process is measured instead."""
_RESERVE_BYTES = 80 * MIB
"""The writer's and uploader's threads, the order of the data, stored seams, decoding, and what the allocator keeps."""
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

    split: UpdateShape
    bursts: Bursts
    """What `plan` has chosen and compiled, if it fits."""

    def __init__(self, task: Learner, limits: Limits, peak_before: int) -> None:
        """`peak_before` is the process's peak before the data was read, which is not this run's doing."""
        self._task = task
        self._limits = limits
        self._peak_before = peak_before
        self._platform = task.place.devices.platform
        self._charged = task.place.devices.charged
        self._budget = Budget.of(task.config.machine.memory)
        self.splits = task.splits()
        task.shard_bytes = min(task.shard_bytes, 1 << (self._budget.limit // _SHARDS_IN_A_BUDGET).bit_length() >> 1)
        columns = filter(None, (task.data.train.inputs, task.data.train.targets))
        corpus_bytes = sum(len(column) * row_bytes(column) for column in columns)
        self._data = Footprint(device=min(SHARDS_AT_ONCE * task.shard_bytes, corpus_bytes))
        """What the shards take: at first by a formula, and then as they are for a split."""
        self._uncompiled = _process(more_host=_COMPILER_BYTES)
        warn_if_unenforced(task.config.machine.memory)

    def plan(self, preferred: UpdateShape | None = None) -> Plan:
        """Plan the run's memory, and compile its programs. A resumed run's `preferred` split is kept if it fits."""
        task = self._task
        splits = self.splits
        self.split = splits.fastest(0)
        fixed = self._fixed(task, splits.carry_bytes(self.split), self._uncompiled)
        room = self._budget.room(self._total(fixed))
        if preferred and not (splits.allows(preferred) and splits.estimate(preferred) <= 2 * room):
            preferred = None
        if (least := max(splits.estimate(self.split), self._saving_work(task))) > room and not preferred:
            return self._described(fixed, {_WORK: least})
        self.split = preferred or splits.fastest(room)
        rate = None
        while True:
            # A signal cannot cut one call short, so a long update goes in stages.
            fusing = splits.seconds(self.split, self._platform.usual_rate) <= LONG_UPDATE_SECONDS
            self.bursts = bursts_of(task, self.split, fusing=fusing)
            self._data = self.bursts.steps.source.footprint
            step_work, validation_work = self._compiled_work()
            work = max(step_work, validation_work, self._saving_work(task))
            rate = rate or self._matrix_rate()
            fixed = self._fixed_now()
            spare = self._budget.room(self._total(fixed))
            smaller = splits.fastest(splits.estimate(self.split) * min(0.9, spare / work))
            if work <= spare or splits.estimate(smaller) >= splits.estimate(self.split):
                pool = self._platform.pool_bytes(step_work, min(spare - work, _LARGEST_POOL))
                return self._described(fixed, {_WORK: work, POOL: pool}, rate)
            self.split = smaller

    def _total(self, parts: Parts) -> int:
        return sum(map(self._charged, parts.values()))

    def _compiled_work(self) -> tuple[int, int]:
        """Compile everything. Give what an update's largest program takes, and what validation does."""
        estimate = self.splits.footprint(self.split).device
        size = self._platform.probe_size
        probe = _squared.lower(jax.ShapeDtypeStruct((size, size), np.float32), self._platform.matmul_precision)
        if not self._platform.compiles_side_by_side:
            list(compiled([self._task.network.lower_initial(), probe]))  # so that the process is measured with them
            step_work = self._charged(Footprint(program_bytes(self.bursts.lower(), estimate)))
            return step_work, self._validation_work(max(step_work, self._saving_work(self._task)))
        stage("compiling")
        with ThreadPoolExecutor(host.thread_count(), "longrnn-compile") as threads:  # while validation is planned
            programs = []
            for program in self.bursts.lower():
                threads.submit(program.compile)  # of which any error comes again below
                programs.append(program)
            threads.submit(self._task.network.lower_initial().compile)
            threads.submit(probe.compile)
            validation_work = self._validation_work(estimate)
        return self._charged(Footprint(program_bytes(programs, estimate))), validation_work

    def _validation_work(self, step_work: int) -> int:
        """Plan validation in what a step takes, or in what it needs to run at full speed if that is more."""
        if not (share := self._task.share):
            return 0
        taken = self._total(self._fixed_now())
        if step_work > self._budget.room(taken):
            return 0
        room = self._budget.room(taken + self._charged(Footprint(host=_COMPILER_BYTES // 4)))
        return self._task.plan_validation(share, min(max(step_work, _VALIDATION_BYTES), room))

    def _saving_work(self, task: Learner) -> int:
        """Give what it takes to save large weights between steps, in the memory that those use."""
        each = [tree_bytes(array) for array in task.network.shapes.values()]
        return 0 if self._platform.saves_a_copy(sum(each)) else self._charged(Footprint(host=sum(each) + max(each)))

    def _fixed_now(self) -> Parts:
        return self._fixed(self._task, self.splits.carry_bytes(self.split), _process())

    def _fixed(self, task: Learner, carries: int, process: Footprint) -> Parts:
        """Give the parts of the plan beside the windows."""
        shapes = task.network.shapes
        size = tree_bytes(shapes)
        state = tree_bytes(task.updater.shapes) + size  # with the gradient or, on the host, the best model
        weights = state + carries // task.place.devices.count
        if task.place.cluster.count > 1:
            weights += 2 * size  # the flat copies through which processes add up their gradients
        if task.config.model.weight_dropout:
            weights += 2 * tree_bytes([shapes[name] for name in task.network.recurrent_weights])  # and their gradient
        if self._platform.saves_a_copy(size):
            model = 3 * size  # its copy, that in the stored layout, and the file's bytes
            saving = model + state + carries
        else:
            saving = size if task.data.valid else 0
        return {
            _PROCESS: process,
            _WEIGHTS: Footprint(device=weights),
            _DATA: self._data,
            SAVING: Footprint(host=saving),
            "reserve": Footprint(self._platform.reserve_bytes, _RESERVE_BYTES + host.thread_count() * _THREAD_BYTES),
        }

    def _advice(self, needed: int, weights: int, *, is_compiled: bool) -> str:
        task = self._task
        config = task.config
        code = self._charged(Footprint(host=self.splits.code_bytes))

        def fits(config: Config) -> bool:
            other = type(task)(config, task.data, task.place)
            splits = other.splits()
            smallest = splits.fastest(0)
            fixed = self._total(self._fixed(other, splits.carry_bytes(smallest), self._uncompiled))
            work = max(splits.estimate(smallest), self._saving_work(other))
            return fixed + code + with_retained(work) <= self._budget.limit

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
        enough = 32 * math.ceil((1.03 * (needed if is_compiled else needed + code) / MIB + 32) / 32)
        obtainable = self._platform.obtainable_bytes() or math.inf
        options.append(f"--memory {enough}MiB" if enough * MIB <= obtainable else "a larger machine")
        if config.own.network:
            options.append("a smaller network")
        process = format_size(self._charged(self._uncompiled))
        return (
            f"{self._budget.shortfall(needed)} The weights and optimiser take {format_size(weights)}, and the process "
            f"itself {process}: try {' or '.join(options)}."
        )

    def _described(self, fixed: Parts, work: dict[str, int], rate: float | None = None) -> Plan:
        task = self._task
        split = self.split
        network = task.network
        given = task.data.counts["given"]
        charges = {name: self._charged(part) for name, part in fixed.items()} | work
        charges[_RETAINED] = self._platform.retention().beside(work[_WORK])
        so_far = self._charged(Footprint(host=host.peak_bytes()))
        if so_far > max(self._peak_before, sum(charges.values())):
            charges[_START] = so_far - sum(charges.values())
        peak = sum(charges.values())
        on_host = sum(part.host for part in (*fixed.values(), self.splits.footprint(split)))
        beside = on_host - self._charged(Footprint(host=on_host))  # which --memory does not cover
        advice = None
        if peak > self._budget.limit:
            advice = self._advice(peak, charges[_WEIGHTS], is_compiled=rate is not None)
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
            seconds_per_step=self.splits.seconds(split, rate or self._matrix_rate()),
            steps_per_epoch=task.lanes.steps_per_epoch,
            most_steps=self._limits.most_steps,
            documents=given.documents,
            positions=given.positions,
            spans=given.spans,
            data={name: dataclasses.asdict(counts) for name, counts in task.data.counts.items() if name != "given"},
            warnings=[spell(warning) for warning in (*task.data.warnings, *self.splits.warnings)],
            advice=advice and spell(advice),
            features=task.data.encoder.spec.feature_names,
            host_bytes=beside,
        )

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


def _process(more_host: int = 0) -> Footprint:
    """Measure what the process holds now, rounded up."""
    allocator.release()
    on_device, on_host = (_ROUNDING * math.ceil(size / _ROUNDING) for size in in_use())
    return Footprint(on_device, on_host + more_host)
