"""What a default update costs the host: to place its arrays on 8 devices, and in all when the device takes no time.

Times are the main thread's CPU time, as means over whole cycles of reading ahead and looking ahead.
"""

import functools
import os
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"

import jax
import numpy as np

from longrnn import Document, Span
from longrnn.data.packing import Shape
from longrnn.data.windows import Batch
from longrnn.fitting import Job
from longrnn.processes.cluster import Cluster
from longrnn.runtime import sharding
from longrnn.stitch.gradients import zero_totals
from longrnn.tasks.tag.train import TagLearner
from longrnn.training.optimiser import Updater
from longrnn.training.updates import Place, UpdateShape
from measure import Times, heading, row
from sources import PLAIN

ROUNDS = 5
UPDATES = 32
"""In a round."""


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def around(self, work: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            start = time.thread_time()
            result = work(*arguments)
            self.seconds += time.thread_time() - start
            return result

        return timed


class IdleDevice(sharding.Devices):
    """Its programs take all their arguments, compute nothing, and give zeros."""

    def jit(self, fn: Callable[..., Any], **options: Any) -> Any:
        def idle(*arguments: Any) -> Any:
            shapes = jax.eval_shape(functools.partial(fn, *arguments))
            return jax.tree.map(lambda x: jax.numpy.zeros(x.shape, x.dtype), shapes)

        return super().jit(idle, keep_unused=True, **options)


def documents() -> list[Document]:
    """4 M characters, in documents of 200 to 4,000."""
    rng = np.random.default_rng(0)
    texts = (rng.integers(32, 127, size, np.uint8).tobytes().decode() for size in rng.integers(200, 4000, 2000))
    return [Document(text, [Span(at, at + 9, "ABC"[at % 3]) for at in range(0, len(text) - 9, 50)]) for text in texts]


def updating(devices: sharding.Devices, lanes: int) -> Callable[[], None]:
    """A function that takes a round of updates, as the training loop does."""
    job = Job(PLAIN | {"batch_size": lanes, "valid_fraction": 0})
    dataset = job.prepare(job.read(documents(), None, {}))
    config = job.config
    task = TagLearner(config, dataset, Place(devices, Cluster()))
    steps = task.make_steps(UpdateShape([Shape(lanes, 128)], remat=False))
    updater = Updater(config.optimiser, devices)
    weights = updater.initial(task.network.initial(0))
    totals = zero_totals(weights["params"])
    done = 0

    def take_round() -> None:
        nonlocal weights, totals, done
        for step in range(done, done + UPDATES):
            totals, count = steps.add_gradients(totals, weights["params"], step)
            steps.commit()
            weights, totals, metrics = updater.apply(weights, totals, count, step)
            np.asarray(metrics)
        done += UPDATES

    return take_round


def per_update(take_round: Callable[[], None], *watches: Stopwatch) -> list[Times]:
    take_round()  # which compiles
    results = [Times() for _ in watches]
    for _ in range(ROUNDS):
        for watch in watches:
            watch.seconds = 0
        take_round()
        for watch, times in zip(watches, results, strict=True):
            times.append(watch.seconds / UPDATES)
    return results


def placing(lanes: int) -> Times:
    """With the real programs. They refuse any transfer, so none can escape the stopwatch."""
    watch = Stopwatch()
    placed = watch.around(sharding._Placing._placed)

    def call(program: Any, *arguments: Any) -> Any:
        on_devices = placed(program, arguments)
        with jax.transfer_guard("disallow_explicit"):
            return program._jitted(*on_devices)

    with mock.patch.object(sharding._Placing, "__call__", call):
        return per_update(updating(sharding.Devices(8), lanes), watch)[0]


def host_alone(lanes: int) -> list[Times]:
    reading = Stopwatch()
    everything = Stopwatch()
    with mock.patch.object(Batch, "read", reading.around(Batch.read)):
        return per_update(everything.around(updating(IdleDevice(1), lanes)), reading, everything)


if __name__ == "__main__":
    columns = "Placing on 8 devices", "Reading and noise", "All, with one device that takes no time"
    heading("Milliseconds of the host an update", "Lanes x positions", *columns)
    for lanes in (32, 256):
        results = placing(lanes), *host_alone(lanes)
        row(f"{lanes} x 128", *(times.show(1000) for times in results))
