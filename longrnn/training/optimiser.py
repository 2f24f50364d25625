"""One update of the weights. The learning rate depends on the step alone, so that any limit can be raised."""

import functools
import math
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from longrnn.config import Optimiser
from longrnn.hardware.platforms import Platform
from longrnn.own_code import OwnCode, Transformation
from longrnn.runtime.budget import settled, tree_bytes
from longrnn.runtime.network import Params
from longrnn.runtime.sharding import Devices
from longrnn.stitch.gradients import Totals, zero_totals
from longrnn.training.fingerprints import Fingerprint
from longrnn.training.optax_rule import FixedOptaxRule, OptaxRule
from longrnn.training.own_schedule import OwnSchedule
from longrnn.training.update_rules import BUILT_IN_RULES, State, StepValues, UpdateRule

Weights = dict[str, Any]
"""`params`, their moving `average`, which is what is scored and saved, and the entries of the update rule's state."""

_MODEL = ("params", "average")
_SLOW_DECAY_STEPS = 1000
_MOST_PROGRAMS = 8

_programs: dict[Hashable, Any] = {}
"""The jitted updates that were last used in this process, oldest first. Each holds its compiled programs."""
_programs_lock = threading.Lock()


def learning_rate(settings: Optimiser, step: int) -> float:
    """Give the built-in schedule's rate: a linear warm-up, and then a cosine decay or a slow one without end."""
    warm = min(1, (step + 1) / max(1, settings.warmup_steps))
    if settings.decay_steps is None:
        return settings.lr * warm / math.sqrt(1 + step / _SLOW_DECAY_STEPS)
    progress = (step - settings.warmup_steps) / max(1, settings.decay_steps - settings.warmup_steps)
    return settings.lr * warm * (0.505 + 0.495 * math.cos(math.pi * min(1, max(0, progress))))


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
        self._rate: Callable[[int], float] = self._own_schedule or functools.partial(learning_rate, settings)
        self._last_rate: tuple[int, float] | None = None
        self._apply = devices.jit(_update_of(self._rule, settings.clip_norm, devices.platform), donate_argnums=(0, 1))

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
        state = self._rule.initial_state(params, self._rate(0))
        return self._devices.place({"params": params, "average": jax.tree.map(np.array, params), **state})

    def restored(self, saved: Weights, shapes: Params) -> Weights:
        """Move a checkpoint's arrays to the devices. `saved` is emptied, so that they are not held twice."""

        def on_device(array: np.ndarray, expected: jax.ShapeDtypeStruct) -> jax.Array:
            # Between processes, a type that is not NumPy's own, such as bfloat16, travels as raw bytes.
            return jnp.array(array.view(expected.dtype) if array.dtype.kind == "V" else array)

        return {
            name: settled(self._devices.place(jax.tree.map(on_device, saved.pop(name), expected)))
            for name, expected in self.weight_shapes(shapes).items()
        }

    def apply(self, weights: Weights, totals: Totals, count: int, step: int) -> tuple[Weights, Totals, jax.Array]:
        """Take one step, and give the new weights, zeroed totals, and metrics. Both inputs are used up.

        The metrics are the summed loss, the gradient's norm, and whether both were finite. If not, nothing changes.
        """
        return self._apply(weights, totals, _scalars(count, step, self._rate_at(step)))

    def rate_used(self, weights: Weights, step: int) -> float | None:
        """Give the learning rate of the `step` that led to `weights`, or None if the optimiser does not show it."""
        return self._rule.rate_used(weights["params"], _state_of(weights), self._rate_at(step))

    def lower(self, params: Params) -> jax.stages.Lowered:
        """Lower the update for weights of these shapes. If an earlier run had the same one, take over its program."""
        devices = self._devices
        key = (self._rule.program_key(params), self._clip_norm, type(devices.platform), *devices.all)
        self._apply = _shared(key, self._apply)
        return self._apply.lower(self.weight_shapes(params), jax.eval_shape(zero_totals, params), _scalars(1, 0, 0))

    def _rate_at(self, step: int) -> float:
        """Ask the schedule once a step, so that the log has the rate that was used even if that keeps a state."""
        if self._last_rate is None or self._last_rate[0] != step:
            self._last_rate = (step, self._rate(step))
        return self._last_rate[1]


def _rule_of(settings: Optimiser, own: OwnCode) -> UpdateRule:
    if own.optimizer is None:
        return BUILT_IN_RULES[settings.optimizer](settings.weight_decay)
    return FixedOptaxRule(own.optimizer) if isinstance(own.optimizer, Transformation) else OptaxRule(own.optimizer)


def _state_of(weights: Weights) -> State:
    return {name: tree for name, tree in weights.items() if name not in _MODEL}


def _shared(key: Hashable, program: Any) -> Any:
    """Give the program that is kept under `key`, or else keep this one."""
    with _programs_lock:
        _programs[key] = _programs.pop(key, program)
        if len(_programs) > _MOST_PROGRAMS:
            del _programs[next(iter(_programs))]
        return _programs[key]


def _scalars(count: int, step: int, rate: float) -> np.ndarray:
    """Pack the bits of three floats, and the step, as one array, since each is a transfer to every device."""
    averaging = max(1e-3, 10 / (10 + step))  # about the last tenth of the run, and at most a thousand steps
    floats = np.array([1 / max(1, count), rate, averaging], np.float32)
    return np.append(floats.view(np.int32), np.int32(step))


def _update_of(rule: UpdateRule, clip_norm: float, platform: Platform) -> Callable[..., Any]:
    """Make the function that `Updater.apply` runs. It may outlive its run, so it refers to nothing else of that."""

    def update(weights: Weights, totals: Totals, scalars: jax.Array) -> tuple[Weights, Totals, jax.Array]:
        loss, grads = totals
        scale, rate, averaging = jax.lax.bitcast_convert_type(scalars[:3], np.float32)
        values = StepValues(scalars[3], rate, loss * scale)
        norm = platform.norm(grads) * scale
        if clip_norm:
            scale *= jnp.minimum(1, clip_norm / norm)

        def moved(weights: Weights) -> Weights:
            params, state = rule.moved(weights["params"], _state_of(weights), optax.tree.scale(scale, grads), values)
            average = optax.incremental_update(params, weights["average"], averaging)
            return {"params": params, "average": average, **state}

        finite = jnp.isfinite(loss + norm)
        new = platform.apply_if(finite, moved, weights)
        return new, platform.cleared(totals, values.step), jnp.stack([loss, norm, finite])

    return update
