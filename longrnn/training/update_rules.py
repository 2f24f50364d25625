"""How a gradient moves the weights: what every update rule offers, and the built-in AdamW and SGD."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import numpy as np
import optax

from longrnn.arrays import Tree
from longrnn.runtime.structure import Params

State = dict[str, Tree]
"""What a rule keeps between steps: plain dicts and lists of arrays, under the names that they have in a checkpoint."""


class StepValues(NamedTuple):
    """The scalars of one step. They are arguments of the compiled program, so that runs can share that."""

    step: jax.Array
    rate: jax.Array
    loss: jax.Array
    """The mean over the step's positions."""


class UpdateRule(Protocol):
    """Turns the mean, clipped gradient into new weights. Two are equal only if their `moved` computes the same."""

    def state_shapes(self, shapes: Params) -> State:
        """Give the shapes of the state for weights of these shapes, without allocating it."""

    def initial_state(self, params: Params, rate: float) -> State:
        """Make the state before the first step. None of its arrays is shared with anything else."""

    def moved(self, params: Params, state: State, grads: Params, values: StepValues) -> tuple[Params, State]:
        """Give the weights and the state after one step, inside a program."""


def zeros_like(shapes: Tree) -> Tree:
    """Give arrays of zeros on the host."""
    return jax.tree.map(lambda array: np.zeros(array.shape, array.dtype), shapes)


@dataclass(frozen=True)
class Sgd:
    """Plain gradient descent, with decoupled weight decay for matrices."""

    weight_decay: float

    def state_shapes(self, shapes: Params) -> State:
        return {}

    def initial_state(self, params: Params, rate: float) -> State:
        return zeros_like(self.state_shapes(params))

    def moved(self, params: Params, state: State, grads: Params, values: StepValues) -> tuple[Params, State]:
        moved = {
            name: old - values.rate * (grads[name] + self.weight_decay * old if old.ndim > 1 else grads[name])
            for name, old in params.items()
        }
        return moved, state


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
