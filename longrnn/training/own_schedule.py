"""A learning rate schedule that a script has given. It runs on the host, so it may be any Python function."""

import contextlib
import math
from types import FunctionType

import jax
import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.own_code import Schedule, name_of
from longrnn.training.fingerprints import Fingerprint, digest_of, program_text

_SAMPLED_STEPS = (0, *sorted({round(10 ** (n / 12)) for n in range(85)}))
"""Twelve steps to a decade, up to ten million. Checkpoints hold the rates of these, so they must not change."""
_STEPS_AT_ONCE = 64


class OwnSchedule:
    """Gives the learning rate of a step, from a user's function."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._device = None
        with contextlib.suppress(RuntimeError):  # JAX may have been started without its CPU back end
            self._device = jax.local_devices(backend="cpu")[0]
        self._vectorised = jax.jit(jax.vmap(schedule)) if _is_from_optax(schedule) else None

    def rates(self, steps: np.ndarray) -> np.ndarray:
        """Give the rates of some steps. optax's schedules are slow to call and keep no state, so those are compiled."""
        if self._vectorised and len(steps) <= _STEPS_AT_ONCE:
            with jax.default_device(self._device):
                rates = np.asarray(self._vectorised(np.resize(steps, _STEPS_AT_ONCE).astype(np.int32)), float)
            if rates.ndim == 1 and ((rates >= 0) & (rates < math.inf)).all():
                return rates[: len(steps)]
        return np.array([self(step) for step in steps.tolist()])

    def __call__(self, step: int) -> float:
        # On an accelerator, an optax schedule would make the host wait for all the work that is queued there.
        with jax.default_device(self._device):
            value = self._schedule(step)
        rate = np.asarray(value)
        if rate.shape or rate.dtype.kind not in "iuf" or not 0 <= rate < math.inf:
            raise LongRNNError(
                f"lr gives {quote(value)} for step {step:,}. A schedule must give one finite number, at least 0."
            )
        return float(rate)

    def fingerprint(self) -> Fingerprint:
        """Describe the schedule by its program, if JAX can trace it, and by a sample of its rates."""
        name = f"{name_of(self._schedule)} from {self(0):.3g}"
        return Fingerprint(name, self._digest(), rates=[self._sample(step) for step in _SAMPLED_STEPS])

    def _sample(self, step: int) -> float | None:
        try:
            return self(step)
        except Exception:  # it need not be defined beyond the steps that the run takes
            return None

    def _digest(self) -> str | None:
        def schedule(step: int) -> object:
            return self._schedule(step)

        try:
            return digest_of(program_text(jax.jit(schedule).trace(np.int32(0))))
        except Exception:  # plain Python, such as an `if` on the step
            return None


def _is_from_optax(value: object) -> bool:
    """Say whether all the code in a schedule, with that of any schedules that it joins, is optax's."""
    if isinstance(value, list | tuple):
        return all(map(_is_from_optax, value))
    if isinstance(value, FunctionType) and value.__module__.startswith("optax."):
        return all(_is_from_optax(cell.cell_contents) for cell in value.__closure__ or ())
    return not callable(value)
