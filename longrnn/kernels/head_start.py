"""A run's CUDA kernels are built and tried in the background, while its data is encoded."""

import contextlib
import threading
from collections.abc import Callable

from flax import nnx

from longrnn import registry
from longrnn.config import Config
from longrnn.kernels.choice import accelerator_paths, host_trellis, preferring


def begin(config: Config, *, decodes: bool) -> list[threading.Thread]:
    """Start a thread for each kernel that a run with these settings will ask for. Join them before it asks.

    A task that `decodes` needs those of paths too.
    """
    model = config.model
    machine = config.machine

    def make_cell() -> None:
        cell = registry.load(registry.CELLS[model.cell])
        with preferring(machine.kernel, machine.dtype):
            nnx.eval_shape(lambda: cell(1, model.hidden_size, rngs=nnx.Rngs(0)))

    jobs: list[Callable[[], object]] = [] if config.own.network or model.cell in registry.LINEAR_CELLS else [make_cell]
    if decodes:
        jobs += [lambda: accelerator_paths(machine.kernel, ()), host_trellis]
    threads = [threading.Thread(target=_attempt, args=[job], name="longrnn-build", daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    return threads


def _attempt(job: Callable[[], object]) -> None:
    with contextlib.suppress(Exception):  # the run meets the same failure when it asks, and reports it
        job()
