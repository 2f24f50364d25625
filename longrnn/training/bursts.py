"""Updates in bursts: the host queues each without waiting, and fetches their metrics together at the end.

An update that is one window is one call, with the batch, the gradient, the optimiser and the metrics in it, and all its
arguments are on the devices already. Any other goes in stages. Every update of a run has the same programs, so its bits
do not depend on where a burst ends.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Totals
from longrnn.stitch.seam import Seam
from longrnn.training.gather import CUE_SHAPE, Cue, Data
from longrnn.training.optimiser import METRICS, SCALARS, Move, Updater, Weights
from longrnn.training.updates import Gradient, Steps, blank_totals
from longrnn.training.weight_dropout import WeightDropout

_LONGEST_BURST = 50
_NO_CUE = Cue.packed(0, 0)

Guard = Callable[[Callable[[], Totals]], Totals | None]
"""Does work that is safe to abandon, and gives its result or None."""


class Bursts(ABC):
    """Takes a run's updates."""

    def __init__(self, steps: Steps, updater: Updater, dropout: WeightDropout) -> None:
        self.steps = steps
        self._updater = updater
        self._dropout = dropout
        self._devices = steps.place.devices
        self._masked = steps.network.shared((dropout, self._devices), lambda: self._devices.jit(dropout.masked))

    def length(self, step: int, most: int) -> int:
        """Count the updates, up to `most`, that a burst from this step can have."""
        return min(most, _LONGEST_BURST)

    @abstractmethod
    def begin(self, steps: range) -> None:
        """Prepare a burst that `length` has allowed."""

    @abstractmethod
    def take(self, weights: Weights, step: int, guard: Guard) -> Weights | None:
        """Queue the burst's next update, and give the weights in place of these, or None if `guard` abandoned it."""

    @abstractmethod
    def metrics(self) -> list[list[float]]:
        """Wait for the updates that were taken, and give the metrics of each, as `Updater.apply` has them."""

    @abstractmethod
    def lower(self) -> Iterator[jax.stages.Lowered]:
        """Give all the programs, lowered and not run."""

    def _with_mask(self, arrays: Params, cue: np.ndarray) -> Params:
        """Give the weights or their gradient under an update's weight dropout, by a call of its own."""
        names = self._dropout.names
        return arrays | self._masked({name: arrays[name] for name in names}, cue) if names else arrays

    def _lower_mask(self) -> Iterator[jax.stages.Lowered]:
        if names := self._dropout.names:
            yield self._masked.lower({name: self.steps.network.shapes[name] for name in names}, CUE_SHAPE)


class _Journal(NamedTuple):
    """What the updates of a burst read and write, with a row for each."""

    taken: Any
    """How many are done."""
    rows: Any
    """The optimiser's scalars, and then the cue."""
    metrics: Any

    @classmethod
    def blank(cls) -> "_Journal":
        rows = np.zeros((_LONGEST_BURST, SCALARS + len(Cue._fields)), np.int32)
        return cls(np.zeros((), np.int32), rows, np.zeros((_LONGEST_BURST, METRICS), np.float32))


class Fused(Bursts):
    """Each update is one call, which changes the weights and the carries in place."""

    def __init__(self, steps: Steps, updater: Updater, dropout: WeightDropout) -> None:
        super().__init__(steps, updater, dropout)
        devices = self._devices

        def programs() -> list[Any]:
            updates = (_update_of(gradient, updater.move, dropout, devices) for gradient in steps.gradients)
            return [devices.jit(update, donate_argnums=(0, 1, 2)) for update in updates]

        self._programs = updater.shared(steps.network.shapes, (*steps.gradients, dropout), programs)
        self._calls = list(map(devices.without_placing, self._programs))
        self._journal = _Journal.blank()
        self._taken = 0

    def length(self, step: int, most: int) -> int:
        """End the burst with its shard, since the journal has its cues."""
        return min(most, _LONGEST_BURST, self.steps.feed.at(step).steps.stop - step)

    def begin(self, steps: range) -> None:
        stretch = self.steps.feed.at(steps.start)
        journal = _Journal.blank()
        journal.rows[: len(steps), :SCALARS] = self._updater.scalars(steps)
        journal.rows[: len(steps), SCALARS:] = stretch.cues[steps.start - stretch.steps.start :][: len(steps)]
        self._journal = self._devices.as_argument(journal)
        self.steps.carries = self._devices.as_argument(self.steps.carries)
        self._taken = 0

    def take(self, weights: Weights, step: int, guard: Guard) -> Weights:
        steps = self.steps
        stretch = steps.feed.at(step)
        index = step - stretch.steps.start
        if stretch.looks.get(step):
            steps.look_ahead(self._with_mask(weights["params"], stretch.cues[index]), step)
        update = self._calls[stretch.forms[index]]
        weights, steps.carries, self._journal = update(weights, steps.carries, self._journal, stretch.data)
        self._taken += 1
        return weights

    def metrics(self) -> list[list[float]]:
        return np.asarray(self._journal.metrics)[: self._taken].tolist()

    def lower(self) -> Iterator[jax.stages.Lowered]:
        shapes, carries, data = self.steps.argument_shapes
        for program in self._programs:
            yield program.lower(self._updater.weight_shapes(shapes), carries, _Journal.blank(), data)
        for program in self.steps.lower_look_ahead():
            yield program
            yield from self._lower_mask()


def _update_of(gradient: Gradient, move: Move, dropout: WeightDropout, devices: Devices) -> Callable[..., Any]:
    def update(weights: Weights, carries: Seam, journal: _Journal, data: Data) -> tuple[Weights, Seam, _Journal]:
        row = jax.lax.dynamic_index_in_dim(journal.rows, journal.taken, keepdims=False)
        cue = row[SCALARS:]
        (sums, grads), forward = gradient(dropout.masked(weights["params"], cue), carries, data, cue)
        weights, metrics = move(weights, (sums, dropout.masked(grads, cue)), row[:SCALARS])
        metrics = jax.lax.dynamic_update_index_in_dim(journal.metrics, metrics, journal.taken, 0)
        journal = _Journal(journal.taken + 1, journal.rows, metrics)
        return devices.pinned(weights), devices.pinned(Seam(forward, carries.backward)), devices.pinned(journal)

    return update


class Staged(Bursts):
    """The gradient is added up by any number of calls and over all processes, and one more call applies it."""

    def __init__(self, steps: Steps, updater: Updater, dropout: WeightDropout, seed: int) -> None:
        super().__init__(steps, updater, dropout)
        self._seed = seed
        self._totals: Totals | None = None
        self._metrics: list[jax.Array] = []
        self._scalars = np.zeros((0, SCALARS), np.int32)

    def begin(self, steps: range) -> None:
        self._scalars = self._updater.scalars(steps)
        self._metrics = []

    def take(self, weights: Weights, step: int, guard: Guard) -> Weights | None:
        totals = guard(functools.partial(self.gradient, weights["params"], step))
        if totals is None:
            return None
        totals = self.steps.place.cluster.add_up(totals)
        self.steps.commit()
        weights, self._totals, metrics = self._updater.apply(weights, totals, self._scalars[len(self._metrics)])
        self._metrics.append(metrics)
        return weights

    def gradient(self, params: Params, step: int) -> Totals:
        """Give this process's totals of one update. Until `Steps.commit`, the update may be abandoned."""
        totals = self._totals or self._devices.place(blank_totals(params))
        self._totals = None
        cue = Cue.packed(self._seed, step) if self._dropout.names else _NO_CUE
        params = self._with_mask(params, cue)
        self.steps.look_ahead(params, step)
        sums, grads = self.steps.add_gradients(totals, params, step)
        return sums, self._with_mask(grads, cue)

    def metrics(self) -> list[list[float]]:
        return [np.asarray(metrics).tolist() for metrics in self._metrics]

    def lower(self) -> Iterator[jax.stages.Lowered]:
        yield from self.steps.lower()
        yield from self.steps.lower_look_ahead()
        yield from self._lower_mask()
        yield self._updater.lower(self.steps.network.shapes)
