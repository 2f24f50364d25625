"""How a gradient moves the weights: what every update rule offers, and the built-in AdamW and SGD."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from longrnn.runtime.structure import Params
from longrnn.training.fingerprints import Fingerprint

State = dict[str, Any]
"""What a rule keeps between steps: plain dicts and lists of arrays, under the names that they have in a checkpoint."""


class StepValues(NamedTuple):
    """The scalars of one step. They are arguments of the compiled program, so that runs can share that."""

    step: jax.Array
    rate: jax.Array
    loss: jax.Array
    """The mean over the step's positions."""


class UpdateRule(ABC):
    """Turns the mean, clipped gradient into new weights. `shapes` are those of the weights."""

    @abstractmethod
    def state_shapes(self, shapes: Params) -> State:
        """Give the shapes of the state, without allocating it."""

    @abstractmethod
    def initial_state(self, params: Params, rate: float) -> State:
        """Make the state before the first step. None of its arrays is shared with anything else."""

    @abstractmethod
    def moved(self, params: Params, state: State, grads: Params, values: StepValues) -> tuple[Params, State]:
        """Give the weights and the state after one step, inside a program."""

    @abstractmethod
    def program_key(self, shapes: Params) -> Hashable:
        """Give a value that is equal for two rules only if their `moved` computes the same."""

    def fingerprint(self, shapes: Params) -> Fingerprint | None:
        """Describe the rule for a checkpoint, unless the run's settings do."""
        return None

    def rate_used(self, params: Params, state: State, offered: float) -> float | None:
        """Give the learning rate of the step that led to `state`, or None if that is unknown."""
        return offered


@dataclass(frozen=True)
class Sgd(UpdateRule):
    """Plain gradient descent, with decoupled weight decay for matrices."""

    weight_decay: float

    def state_shapes(self, shapes: Params) -> State:
        return {}

    def initial_state(self, params: Params, rate: float) -> State:
        return jax.tree.map(lambda array: np.zeros(array.shape, array.dtype), self.state_shapes(params))

    def moved(self, params: Params, state: State, grads: Params, values: StepValues) -> tuple[Params, State]:
        moved = {
            name: old - values.rate * (grads[name] + self.weight_decay * old if old.ndim > 1 else grads[name])
            for name, old in params.items()
        }
        return moved, state

    def program_key(self, shapes: Params) -> Hashable:
        return self


@dataclass(frozen=True)
class AdamW(Sgd):
    """Descent along Adam's direction.

    Its moments `mu` and `nu` are plain dicts and not optax's own state, so that a checkpoint does not depend on optax's
    version.
    """

    def state_shapes(self, shapes: Params) -> State:
        return {"mu": shapes, "nu": shapes}

    def moved(self, params: Params, state: State, grads: Params, values: StepValues) -> tuple[Params, State]:
        moments = optax.ScaleByAdamState(values.step, state["mu"], state["nu"])
        direction, moments = optax.scale_by_adam(b2=0.99).update(grads, moments)
        return super().moved(params, {"mu": moments.mu, "nu": moments.nu}, direction, values)


BUILT_IN_RULES = {"adamw": AdamW, "sgd": Sgd}
"""The rule for each value of `--optimizer`."""
