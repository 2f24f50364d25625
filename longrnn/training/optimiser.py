"""One update of the weights. The learning rate depends on the step alone, so that any limit can be raised."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from longrnn.config import Optimiser
from longrnn.hardware.platforms import Platform
from longrnn.own_code import OwnCode, Transformation
from longrnn.runtime.budget import settled, tree_bytes
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.gradients import Totals
from longrnn.training.fingerprints import Fingerprint
from longrnn.training.optax_rule import FixedOptaxRule, OptaxRule
from longrnn.training.own_schedule import OwnSchedule
from longrnn.training.update_rules import BUILT_IN_RULES, State, StepValues, UpdateRule
from longrnn.training.updates import totals_shapes

T = TypeVar("T")
Weights = dict[str, Any]
"""`params`, their moving `average`, which is what is scored and saved, and the entries of the update rule's state."""
Move = Callable[[Weights, Totals, jax.Array], tuple[Weights, jax.Array]]
"""`move(weights, totals, scalars)` gives the new weights and the metrics."""

SCALARS = 3
METRICS = 4
"""The numbers that a step takes, and those that it gives."""

_MODEL = ("params", "average")
_SLOW_DECAY_STEPS = 1000
_MOST_PROGRAMS = 6

_programs: dict[Hashable, Any] = {}
"""The jitted updates that were last used in this process, oldest first. Each holds its compiled programs."""
_programs_lock = threading.Lock()


def learning_rate(settings: Optimiser, step: Any) -> Any:
    """Give the built-in schedule's rates: a linear warm-up, and then a cosine decay or a slow one without end."""
    warm = np.minimum(1, (step + 1) / max(1, settings.warmup_steps))
    if settings.decay_steps is None:
        return settings.lr * warm / np.sqrt(1 + step / _SLOW_DECAY_STEPS)
    progress = (step - settings.warmup_steps) / max(1, settings.decay_steps - settings.warmup_steps)
    return settings.lr * warm * (0.505 + 0.495 * np.cos(np.pi * np.clip(progress, 0, 1)))


class Updater:
    """Clips a step's gradient, moves the weights by the update rule, and keeps their moving average.

    The rate is an argument of its program, so runs in one process that differ only in rate or seed compile it once.
    """

    def __init__(self, settings: Optimiser, devices: Devices, own: OwnCode | None = None) -> None:
        own = own or OwnCode()
        self._devices = devices
        self._clip_norm = settings.clip_norm
        self._rule = _rule_of(settings, own)
        self._own_schedule = None if own.lr is None else OwnSchedule(own.lr)
        self._settings = settings
        self._rates: dict[int, float] = {}
        self.move = _move_of(self._rule, settings.clip_norm, devices.platform)
        """What `apply` does to the weights, as a pure function for other programs."""
        self._apply = devices.jit(_apply_of(self.move, devices.platform), donate_argnums=(0, 1))

    def weight_shapes(self, shapes: Params) -> Weights:
        """Give the shapes of all that `initial` makes from weights of these shapes."""
        return dict.fromkeys(_MODEL, shapes) | self._rule.state_shapes(shapes)

    def state_sizes(self, shapes: Params) -> list[int]:
        """Give the bytes of each array of the optimiser's state, apart from the weights and their average."""
        return [tree_bytes(array) for array in jax.tree.leaves(self._rule.state_shapes(shapes))]

    def state_bytes(self, shapes: Params) -> int:
        """Give the bytes of the optimiser's whole state."""
        return sum(self.state_sizes(shapes))

    def fingerprints(self, shapes: Params) -> dict[str, Fingerprint]:
        """Describe the user's own optimiser and schedule, by their keywords. This refuses those that cannot work."""
        found = {"optimizer": self._rule.fingerprint(shapes)}
        if self._own_schedule:
            found["lr"] = self._own_schedule.fingerprint()
        return {keyword: fingerprint for keyword, fingerprint in found.items() if fingerprint}

    def initial(self, params: Params) -> Weights:
        """Make the weights and the state before the first step, on the devices."""
        state = self._rule.initial_state(params, self._rates_of(np.zeros(1, np.int64)).item())
        return self._devices.place({"params": params, "average": jax.tree.map(np.array, params), **state})

    def restored(self, saved: Weights, shapes: Params) -> Weights:
        """Move a checkpoint's arrays to the devices. `saved` is emptied, so that they are not held twice."""

        def on_device(array: np.ndarray, expected: jax.ShapeDtypeStruct) -> jax.Array:
            # Between processes, a type that is not NumPy's own, such as bfloat16, travels as raw bytes.
            return jax.device_put(array.view(expected.dtype) if array.dtype.kind == "V" else array, may_alias=False)

        return {
            name: settled(self._devices.place(jax.tree.map(on_device, saved.pop(name), expected)))
            for name, expected in self.weight_shapes(shapes).items()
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

    def apply(self, weights: Weights, totals: Totals, scalars: np.ndarray) -> tuple[Weights, Totals, jax.Array]:
        """Take the step of a row of `scalars`, and give the new weights, zeroed totals, and metrics.

        The metrics are the summed loss, its positions, the gradient's norm, and whether all were finite. If not,
        nothing changes. The weights and the totals that are given are used up.
        """
        return self._apply(weights, totals, scalars)

    def rate_used(self, weights: Weights, step: int) -> float | None:
        """Give the learning rate of the `step` that led to `weights`, or None if the optimiser does not show it."""
        offered = self._rates[step] if step in self._rates else self._rates_of(np.array([step])).item()
        return self._rule.rate_used(weights["params"], _state_of(weights), offered)

    def lower(self, params: Params) -> jax.stages.Lowered:
        """Lower `apply` for weights of these shapes. If an earlier run had the same one, take over its program."""
        self._apply = self.shared(params, "apply", lambda: self._apply)
        return self._apply.lower(self.weight_shapes(params), totals_shapes(params), np.zeros(SCALARS, np.int32))

    def shared(self, shapes: Params, purpose: Hashable, make: Callable[[], T]) -> T:
        """Give what `make` gives, or lately gave for this purpose to an updater that computes the same."""
        key = (purpose, self._rule.program_key(shapes), self._clip_norm, self._devices)
        with _programs_lock:
            _programs[key] = _programs.pop(key) if key in _programs else make()
            if len(_programs) > _MOST_PROGRAMS:
                del _programs[next(iter(_programs))]
            return _programs[key]

    def _rates_of(self, steps: np.ndarray) -> np.ndarray:
        return self._own_schedule.rates(steps) if self._own_schedule else learning_rate(self._settings, steps)


def _rule_of(settings: Optimiser, own: OwnCode) -> UpdateRule:
    if own.optimizer is None:
        return BUILT_IN_RULES[settings.optimizer](settings.weight_decay)
    return FixedOptaxRule(own.optimizer) if isinstance(own.optimizer, Transformation) else OptaxRule(own.optimizer)


def _state_of(weights: Weights) -> State:
    return {name: tree for name, tree in weights.items() if name not in _MODEL}


def _move_of(rule: UpdateRule, clip_norm: float, platform: Platform) -> Move:
    """Make the function that takes a step. It may outlive its run, so it refers to nothing else of that."""

    def move(weights: Weights, totals: Totals, scalars: jax.Array) -> tuple[Weights, jax.Array]:
        (loss, positions), grads = totals
        rate, averaging = jax.lax.bitcast_convert_type(scalars[:2], np.float32)
        scale = 1 / jnp.maximum(1, positions)
        values = StepValues(scalars[2], rate, loss * scale)
        norm = platform.norm(grads) * scale
        if clip_norm:
            scale *= jnp.minimum(1, clip_norm / norm)
        # As one array, these take one launch.
        found = jax.lax.optimization_barrier(jnp.stack([loss, positions, norm, jnp.isfinite(loss + norm), scale]))
        finite, scale = jnp.unstack(found[-2:])

        def moved(weights: Weights) -> Weights:
            params, state = rule.moved(weights["params"], _state_of(weights), optax.tree.scale(scale, grads), values)
            average = optax.incremental_update(params, weights["average"], averaging)
            return {"params": params, "average": average, **state}

        return platform.apply_if(finite > 0, moved, weights), found[:METRICS]

    return move


def _apply_of(move: Move, platform: Platform) -> Callable[..., Any]:
    def apply(weights: Weights, totals: Totals, scalars: jax.Array) -> tuple[Weights, Totals, jax.Array]:
        weights, metrics = move(weights, totals, scalars)
        return weights, platform.cleared(totals, scalars[2]), metrics

    return apply
