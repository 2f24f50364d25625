"""One update of the weights. The learning rate depends on the step alone, so that any limit can be raised."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from longrnn.config import Optimiser
from longrnn.runtime.network import Params
from longrnn.runtime.sharding import Devices
from longrnn.stitch.gradients import Totals, zero_totals

Weights = dict[str, Params]
"""`params`, their moving `average`, which is what is scored and saved, and Adam's moments `mu` and `nu`.

These are plain dicts and not optax's own state, so that a checkpoint does not depend on optax's version.
"""

_SLOW_DECAY_STEPS = 1000


def learning_rate(settings: Optimiser, step: int) -> float:
    warm = min(1, (step + 1) / max(1, settings.warmup_steps))
    if settings.decay_steps is None:
        return settings.lr * warm / math.sqrt(1 + step / _SLOW_DECAY_STEPS)
    progress = (step - settings.warmup_steps) / max(1, settings.decay_steps - settings.warmup_steps)
    return settings.lr * warm * (0.505 + 0.495 * math.cos(math.pi * min(1, max(0, progress))))


def weight_names(settings: Optimiser) -> tuple[str, ...]:
    return ("params", "average", "mu", "nu") if settings.optimizer == "adamw" else ("params", "average")


class Updater:
    def __init__(self, settings: Optimiser, devices: Devices) -> None:
        self._settings = settings
        self.devices = devices
        self._apply = devices.jit(self._applied, donate_argnums=(0, 1))

    def initial(self, params: Params) -> Weights:
        moments = {name: zero_totals(params)[1] for name in weight_names(self._settings)[2:]}
        return self.devices.place({"params": params, "average": jax.tree.map(np.array, params), **moments})

    def apply(self, weights: Weights, totals: Totals, count: int, step: int) -> tuple[Weights, Totals, Any]:
        """The new weights, zeroed totals, and figures. Both inputs are used up.

        The figures are the summed loss, the gradient's norm, and whether both were finite. If not, nothing changes.
        """
        return self._apply(weights, totals, self._scalars(count, step))

    def lower(self, params: Params) -> Any:
        weights = dict.fromkeys(weight_names(self._settings), params)
        return self._apply.lower(weights, jax.eval_shape(zero_totals, params), self._scalars(1, 0))

    def _scalars(self, count: int, step: int) -> np.ndarray:
        """The bits of three floats, and the step: one array, since each is a transfer to every device."""
        # The average spans about the last tenth of the run, and at most a thousand steps.
        floats = 1 / max(1, count), learning_rate(self._settings, step), max(1e-3, 10 / (10 + step))
        return np.append(np.array(floats, np.float32).view(np.int32), np.int32(step))

    def _applied(self, weights: Weights, totals: Totals, scalars: Any) -> tuple[Weights, Totals, Any]:
        loss, grads = totals
        scale, rate, averaging = jax.lax.bitcast_convert_type(scalars[:3], np.float32)
        step = scalars[3]
        platform = self.devices.platform
        norm = platform.norm(grads) * scale
        if self._settings.clip_norm:
            scale *= jnp.minimum(1, self._settings.clip_norm / norm)

        def moved(weights: Weights) -> Weights:
            return self._moved(weights, optax.tree.scale(scale, grads), rate, averaging, step)

        finite = jnp.isfinite(loss + norm)
        new = platform.apply_if(finite, moved, weights)
        return new, platform.cleared(totals, step), jnp.stack([loss, norm, finite])

    def _moved(self, weights: Weights, updates: Params, rate: Any, averaging: Any, step: Any) -> Weights:
        moments = {}
        decay = self._settings.weight_decay
        if self._settings.optimizer == "adamw":
            state = optax.ScaleByAdamState(step, weights["mu"], weights["nu"])
            updates, state = optax.scale_by_adam(b2=0.99).update(updates, state)
            moments = {"mu": state.mu, "nu": state.nu}
        params = {
            name: old - rate * (updates[name] + decay * old if old.ndim > 1 else updates[name])
            for name, old in weights["params"].items()
        }
        return {"params": params, "average": optax.incremental_update(params, weights["average"], averaging), **moments}
