"""Updates in bursts: the host queues each without waiting, and fetches their metrics together at the end.

An update that is one window is one call, with the batch, the gradient, the optimiser and the metrics in it, and all its
arguments are on the devices already. On a CPU that call loops over several updates, since XLA takes fresh pages from
the system for each call's temporaries. Any other update goes in stages. Every update of a run has the same programs, so
its bits do not depend on where a burst ends.
"""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from longrnn.arrays import AnyArray, Program, Tree
from longrnn.errors import LongRNNError
from longrnn.nn.dropout import dropout
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Totals
from longrnn.stitch.seam import Seam
from longrnn.system.hashing import remix
from longrnn.training.feed import Stretch
from longrnn.training.gather import CUE_SHAPE, Cue, Data, materialised
from longrnn.training.learner import Learner
from longrnn.training.optimiser import KEPT_PROGRAMS, METRICS, SCALARS, Move, Weights
from longrnn.training.update_rules import zeros_like
from longrnn.training.updates import GatheringSteps, Gradient, Steps, UpdateShape, totals_shapes

_LONGEST_BURST = 50
_NO_CUE = Cue.packed(0, 0)

Guard = Callable[[Callable[[], Tree]], Tree]
"""Does work that is safe to abandon, and gives its result or None."""


class WeightDropout(NamedTuple):
    """Dropout on some recurrent weights (Merity, Keskar and Socher, 2018). Without any names, it does nothing.

    One mask serves a whole update, so the kernel, the sweeps and the devices need know nothing of it.
    """

    names: tuple[str, ...]
    rate: float

    def masked(self, arrays: Params, packed_cue: jax.Array) -> Params:
        """Inside a program: give the weights, or their gradient, under the masks of the cue's step."""
        if not self.names:
            return arrays
        rows = max(len(arrays[name]) for name in self.names)
        cue = Cue.unpacked(packed_cue)
        bits = materialised(cue, lambda: remix(cue.key, 2, np.arange(rows)).astype(np.uint32))
        return arrays | {
            name: dropout(arrays[name][None], bits[None, : len(arrays[name])], self.rate, site % 255)[0]
            for site, name in enumerate(sorted(self.names))
        }


class Bursts(ABC):
    """Takes a run's updates."""

    def __init__(self, task: Learner, steps: Steps) -> None:
        rate = task.config.model.weight_dropout
        if rate and not task.network.recurrent_weights:
            raise LongRNNError(f"--weight-dropout is {rate}, but the network has none of longrnn's own cells. Drop it.")
        self.steps = steps
        self._task = task
        self._updater = task.updater
        self._totals = totals_shapes(task.network.shapes, task.network.added_losses)
        self._devices = devices = task.place.devices
        self._dropout = masks = WeightDropout(tuple(task.network.recurrent_weights if rate else ()), rate)
        self._masked = task.network.shared((masks, devices), lambda: devices.jit(masks.masked))

    @abstractmethod
    def begin(self, step: int, most: int) -> list[range]:
        """Prepare a burst from this step on, of `most` updates or fewer, and give the steps that are taken together."""

    @abstractmethod
    def take(self, weights: Weights, steps: range, guard: Guard) -> Weights | None:
        """Queue the burst's next steps, and give the weights in place of these, or None if `guard` abandoned them."""

    @abstractmethod
    def metrics(self) -> list[list[float]]:
        """Wait for the updates that were taken, and give the metrics of each, as `Move` has them."""

    @abstractmethod
    def lower(self) -> Iterator[jax.stages.Lowered]:
        """Give all the programs, lowered and not run."""

    def _with_mask(self, arrays: Params, cue: np.ndarray) -> Params:
        """Give the weights or their gradient under an update's weight dropout, by a call of its own."""
        names = self._dropout.names
        return arrays | self._masked({name: arrays[name] for name in names}, cue) if names else arrays

    def _lower_mask(self) -> Iterator[jax.stages.Lowered]:
        if names := self._dropout.names:
            yield self._masked.lower({name: self._task.network.shapes[name] for name in names}, CUE_SHAPE)


def bursts_of(task: Learner, split: UpdateShape, *, fusing: bool = True) -> Bursts:
    """Make what takes the updates in this shape. With `fusing`, each is one call if it can be."""
    steps = task.make_steps(split)
    return (Fused if fusing and steps.fusable and task.place.cluster.count == 1 else Staged)(task, steps)


class _Journal(NamedTuple):
    """What the updates of a burst read and write, with a row for each."""

    taken: AnyArray
    """How many are done."""
    rows: AnyArray
    """The optimiser's scalars, and then the cue."""
    stops: AnyArray
    """How many are done when the call that takes this one ends."""
    metrics: AnyArray

    @classmethod
    def of(cls, rows: np.ndarray, calls: Sequence[range], metrics: int) -> "_Journal":
        padded = np.zeros((_LONGEST_BURST, rows.shape[1]), np.int32)
        padded[: len(rows)] = rows
        stops = np.zeros(_LONGEST_BURST, np.int32)
        stops[: len(rows)] = [steps.stop - calls[0].start for steps in calls for _ in steps]
        return cls(np.zeros((), np.int32), padded, stops, np.zeros((_LONGEST_BURST, metrics), np.float32))


class Fused(Bursts):
    """Each update is within one call, which changes the weights and the carries in place."""

    steps: GatheringSteps

    def __init__(self, task: Learner, steps: Steps) -> None:
        super().__init__(task, steps)
        self._programs = _fused(tuple(self.steps.gradients), self._updater.move, self._dropout)
        self._metrics_of_a_step = METRICS + len(self._totals[0].added)
        self._calls = list(map(self._devices.without_placing, self._programs))

    def begin(self, step: int, most: int) -> list[range]:
        """End the burst with its shard, since the journal has its cues."""
        stretch = self.steps.feed.at(step)
        steps = range(step, stretch.steps.stop)[: min(most, _LONGEST_BURST)]
        rows = np.hstack([self._updater.scalars(steps), stretch.cues[step - stretch.steps.start :][: len(steps)]])
        firsts = [each for each in steps if each == step or not self._continues(stretch, each)]
        calls = list(itertools.starmap(range, itertools.pairwise([*firsts, steps.stop])))
        self._journal = self._devices.as_argument(_Journal.of(rows, calls, self._metrics_of_a_step))
        self.steps.carries = self._devices.as_argument(self.steps.carries)
        self._taken = 0
        return calls

    def take(self, weights: Weights, steps: range, guard: Guard) -> Weights:
        step = steps.start
        stretch = self.steps.feed.at(step)
        index = step - stretch.steps.start
        if stretch.looks.get(step):
            self.steps.look_ahead(self._with_mask(weights["params"], stretch.cues[index]), step)
        update = self._calls[stretch.forms[index]]
        weights, self.steps.carries, self._journal = update(weights, self.steps.carries, self._journal, stretch.data)
        self._taken += len(steps)
        return weights

    def metrics(self) -> list[list[float]]:
        return np.asarray(self._journal.metrics)[: self._taken].tolist()

    def lower(self) -> Iterator[jax.stages.Lowered]:
        carries, data = self.steps.argument_shapes
        journal = _Journal.of(np.zeros((0, SCALARS + len(Cue._fields)), np.int32), (), self._metrics_of_a_step)
        for program in self._programs:
            yield program.lower(self._updater.shapes, carries, journal, data)
        for lowered in self.steps.lower_look_ahead():
            yield lowered
            yield from self._lower_mask()

    def _continues(self, stretch: Stretch[np.ndarray], step: int) -> bool:
        """Say whether a step is taken by the same call as the one before."""
        index = step - stretch.steps.start
        is_alike = stretch.forms[index] == stretch.forms[index - 1]
        return self._devices.platform.loops_are_cheap and is_alike and not stretch.looks.get(step)


@functools.lru_cache(KEPT_PROGRAMS)
def _fused(gradients: tuple[Gradient, ...], move: Move, masks: WeightDropout) -> list[Program]:
    """Give the program of a whole update for each gradient function."""
    pinned = move.devices.pinned

    def program_of(gradient: Gradient) -> Program:
        def update(weights: Weights, carries: Seam, journal: _Journal, data: Data) -> tuple[Weights, Seam, _Journal]:
            row = jax.lax.dynamic_index_in_dim(journal.rows, journal.taken, keepdims=False)
            cue = row[SCALARS:]
            (sums, grads), forward = gradient(masks.masked(weights["params"], cue), carries, data, cue)
            weights, metrics = move(weights, (sums, masks.masked(grads, cue)), row[:SCALARS])
            metrics = jax.lax.dynamic_update_index_in_dim(journal.metrics, metrics, journal.taken, 0)
            journal = journal._replace(taken=journal.taken + 1, metrics=metrics)
            return pinned(weights), pinned(Seam(forward, carries.backward)), pinned(journal)

        def updates(weights: Weights, carries: Seam, journal: _Journal, data: Data) -> tuple[Weights, Seam, _Journal]:
            stop = jax.lax.dynamic_index_in_dim(journal.stops, journal.taken, keepdims=False)
            on_data = functools.partial(update, data=data)
            return jax.lax.fori_loop(journal.taken, stop, lambda _, state: on_data(*state), (weights, carries, journal))

        return move.devices.jit(updates if move.devices.platform.loops_are_cheap else update, donate_argnums=(0, 1, 2))

    return list(map(program_of, gradients))


class Staged(Bursts):
    """The gradient is added up by any number of calls and over all processes, and one more call applies it."""

    _zeros: Totals | None = None
    """The totals that the last update cleared, whose memory the next one takes."""

    def begin(self, step: int, most: int) -> list[range]:
        steps = range(step, step + min(most, _LONGEST_BURST))
        self._scalars = self._updater.scalars(steps)
        self._metrics: list[jax.Array] = []
        return [range(each, each + 1) for each in steps]

    def take(self, weights: Weights, steps: range, guard: Guard) -> Weights | None:
        if (result := guard(functools.partial(self.gradient, weights["params"], steps.start))) is None:
            return None
        totals, self.steps.carries = result
        del result  # so that the sum over all processes frees this one's
        totals = self._task.place.cluster.add_up(totals)
        weights, self._zeros, metrics = self._updater.apply(weights, totals, self._scalars[len(self._metrics)])
        self._metrics.append(metrics)
        return weights

    def gradient(self, params: Params, step: int) -> tuple[Totals, Tree]:
        """Give this process's totals of one update, and the carries that it leaves."""
        totals = self._zeros or self._devices.place(zeros_like(totals_shapes(params, self._task.network.added_losses)))
        self._zeros = None
        cue = Cue.packed(self._task.config.optimiser.seed, step) if self._dropout.names else _NO_CUE
        params = self._with_mask(params, cue)
        self.steps.look_ahead(params, step)
        (sums, grads), carries = self.steps.add_gradients(totals, params, step)
        return (sums, self._with_mask(grads, cue)), carries

    def metrics(self) -> list[list[float]]:
        return [np.asarray(metrics).tolist() for metrics in self._metrics]

    def lower(self) -> Iterator[jax.stages.Lowered]:
        yield from self.steps.lower()
        yield from self.steps.lower_look_ahead()
        yield from self._lower_mask()
        yield self._updater.lower(self._totals)
