"""One update of the weights. The learning rate depends on the step alone, so that any limit can be raised."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax

from longrnn.arrays import Program, Tree
from longrnn.config import Optimiser
from longrnn.errors import LongRNNError, quote
from longrnn.own_code import OwnCode
from longrnn.runtime.budget import settled
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Totals
from longrnn.training.fingerprints import Fingerprint
from longrnn.training.optax_rule import OptaxRule
from longrnn.training.own_schedule import OwnSchedule
from longrnn.training.update_rules import BUILT_IN_RULES, StepValues, UpdateRule

Weights = dict[str, Tree]
"""`params`, their moving `average`, which is what is scored and saved, and the entries of the update rule's state."""

SCALARS = 3
METRICS = 4
"""The numbers that a step takes, and those that it gives."""
KEPT_PROGRAMS = 6
"""So many of the updates that were last used in this process keep their compiled programs."""

_SLOW_DECAY_STEPS = 1000


def learning_rate(settings: Optimiser, step: np.ndarray) -> np.ndarray:
    """Give the built-in schedule's rates: a linear warm-up, and then a cosine decay or a slow one without end."""
    warm = np.minimum(1, (step + 1) / max(1, settings.warmup_steps))
    if settings.decay_steps is None:
        return settings.lr * warm / np.sqrt(1 + step / _SLOW_DECAY_STEPS)
    progress = (step - settings.warmup_steps) / max(1, settings.decay_steps - settings.warmup_steps)
    return settings.lr * warm * (0.505 + 0.495 * np.cos(np.pi * np.clip(progress, 0, 1)))


@dataclass(frozen=True)
class Move:
    """A step of the weights, as a pure function: it clips the gradient, follows the rule, and keeps a moving average.

    The rate is an argument, so runs in one process that differ only in rate or seed have equal ones, and compile once.
    """

    rule: UpdateRule
    clip_norm: float
    devices: Devices
    frozen: tuple[str, ...] = ()
    """The weights that keep their bits."""

    def __call__(self, weights: Weights, totals: Totals, scalars: jax.Array) -> tuple[Weights, jax.Array]:
        """Give the new weights, and the summed loss, its positions, the gradient's norm, and whether all are finite.

        If they are not, nothing changes. After those four come the sums of any losses that the network has added.
        """
        platform = self.devices.platform
        (loss, positions, added), grads = totals
        grads = {name: jnp.zeros_like(grad) if name in self.frozen else grad for name, grad in grads.items()}
        rate, averaging = jax.lax.bitcast_convert_type(scalars[:2], np.float32)
        # Without any label, the added losses are all there is, and are divided by their own weight.
        scale = 1 / jnp.maximum(1, jnp.where(positions > 0, positions, added[-1]) if added else positions)
        values = StepValues(scalars[2], rate, loss * scale)
        norm = platform.norm(grads) * scale
        if self.clip_norm:
            scale *= jnp.minimum(1, self.clip_norm / norm)
        # As one array, these take one launch.
        found = jax.lax.optimization_barrier(
            jnp.stack([loss, positions, norm, jnp.isfinite(loss + norm), *added, scale])
        )
        finite = found[METRICS - 1]
        scale = found[-1]

        def moved(weights: Weights) -> Weights:
            state = {name: tree for name, tree in weights.items() if name not in ("params", "average")}
            params, state = self.rule.moved(weights["params"], state, optax.tree.scale(scale, grads), values)
            average = optax.incremental_update(params, weights["average"], averaging)
            kept = {name: weights["params"][name] for name in self.frozen}
            still = {name: weights["average"][name] for name in self.frozen}
            return {"params": params | kept, "average": average | still, **state}

        return platform.apply_if(finite > 0, moved, weights), found[:-1]


@functools.lru_cache(KEPT_PROGRAMS)
def _applying(move: Move) -> Program:
    def apply(weights: Weights, totals: Totals, scalars: jax.Array) -> tuple[Weights, Totals, jax.Array]:
        weights, metrics = move(weights, totals, scalars)
        return weights, move.devices.platform.cleared(totals, scalars[2]), metrics

    return move.devices.jit(apply, donate_argnums=(0, 1))


class Updater:
    """The optimiser and the schedule of a run, for weights of certain shapes."""

    def __init__(self, settings: Optimiser, devices: Devices, shapes: Params, own: OwnCode | None = None) -> None:
        own = own or OwnCode()
        self.fingerprints: dict[str, Fingerprint] = {}
        """The user's own optimiser and schedule, by their keywords."""
        self._rule: UpdateRule = BUILT_IN_RULES[settings.optimizer](settings.weight_decay)
        if own.optimizer is not None:
            self._rule = OptaxRule(own.optimizer, shapes)
            self.fingerprints["optimizer"] = self._rule.fingerprint
        self._rates_of: Callable[[np.ndarray], np.ndarray] = functools.partial(learning_rate, settings)
        if own.lr is not None:
            schedule = OwnSchedule(own.lr)
            self._rates_of = schedule.rates
            self.fingerprints["lr"] = schedule.fingerprint()
        self._devices = devices
        self._rates: dict[int, float] = {}
        self.shapes: Weights = {"params": shapes, "average": shapes, **self._rule.state_shapes(shapes)}
        self.move = Move(self._rule, settings.clip_norm, devices, _frozen(settings.freeze or (), shapes))
        self.apply = _applying(self.move)
        """Takes what `move` does, and uses it up. It gives the new weights, totals of zero, and the metrics."""

    def initial(self, params: Params) -> Weights:
        """Make the weights and the state before the first step, on the devices."""
        state = self._rule.initial_state(settled(params), self._rates_of(np.zeros(1, np.int64)).item())
        return self._devices.place({"params": params, "average": jax.tree.map(np.array, params), **state})

    def restored(self, saved: Weights) -> Weights:
        """Move a checkpoint's arrays to the devices. `saved` is emptied, so that they are not held twice."""

        def on_device(array: np.ndarray, expected: jax.ShapeDtypeStruct) -> jax.Array:
            # Between processes, a type that is not NumPy's own, such as bfloat16, travels as raw bytes.
            return jax.device_put(array.view(expected.dtype) if array.dtype.kind == "V" else array, may_alias=False)

        return {
            name: settled(self._devices.place(jax.tree.map(on_device, saved.pop(name), expected)))
            for name, expected in self.shapes.items()
        }

    def scalars(self, steps: range) -> np.ndarray:
        """Give a row of int32 for each step: the bits of its rate and of its share in the average, and the step.

        A schedule is asked once for each, so that the log has the rate that was used even if that keeps a state.
        """
        numbers = np.arange(steps.start, steps.stop)
        rates = self._rates_of(numbers)
        self._rates = dict(zip(steps, rates.tolist(), strict=True))
        averaging = np.maximum(1e-3, 10 / (10 + numbers))  # about the last tenth of the run, and at most 1,000 steps
        floats = np.array([rates, averaging], np.float32)
        return np.array([*floats.view(np.int32), numbers], np.int32).T

    def rate_used(self, weights: Weights, step: int) -> float | None:
        """Give the learning rate of the `step` that led to `weights`, or None if the optimiser does not show it."""
        if isinstance(self._rule, OptaxRule) and self._rule.has_own_rate:
            return self._rule.own_rate(weights)
        return self._rates[step] if step in self._rates else self._rates_of(np.array([step])).item()

    def lower(self, totals: Totals) -> jax.stages.Lowered:
        """Give the program of `apply` for totals of these shapes, lowered and not run."""
        return self.apply.lower(self.shapes, totals, np.zeros(SCALARS, np.int32))


def _frozen(parts: Sequence[str], shapes: Params) -> tuple[str, ...]:
    """Name the weights of the parts that `--freeze` lists. A part is a weight's dotted name, or a beginning of that."""
    of_parts = {part: [name for name in shapes if f"{name}.".startswith(f"{part}.")] for part in parts}
    for part, names in of_parts.items():
        if not names:
            known = ", ".join(dict.fromkeys(name.partition(".")[0] for name in shapes))
            raise LongRNNError(f"--freeze has {quote(part)}, which names no weight. The network's parts are {known}.")
    frozen = tuple(sorted({name for names in of_parts.values() for name in names}))
    if parts and len(frozen) == len(shapes):
        raise LongRNNError(f"--freeze is {quote(list(parts))}, which leaves no weight to train. Drop one of them.")
    return frozen
