"""Any optax transformation as an update rule.

Between steps its state is a list of plain arrays, which can be donated, placed on devices and saved like the weights.
The state's own tree, with its random keys and its empty arrays, is rebuilt inside the program.
"""

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from longrnn.arrays import Tree
from longrnn.errors import LongRNNError, quote
from longrnn.own_code import Transformation, name_of
from longrnn.runtime.structure import Params
from longrnn.training.fingerprints import Fingerprint, digest_of, program_text
from longrnn.training.update_rules import State, StepValues

_NAME = "optimiser"
"""The state's name in a checkpoint."""
_FLOAT = jax.ShapeDtypeStruct((), np.float32)
_VALUES = StepValues(jax.ShapeDtypeStruct((), np.int32), _FLOAT, _FLOAT)  # type: ignore[arg-type]


class _Leaf(NamedTuple):
    """One leaf of the state, as a plain array. A checkpoint leaves out those that have no elements."""

    shape: tuple[int, ...]
    dtype: np.dtype
    key_impl: Any
    """The kind of random key whose data it is, or None."""


class OptaxRule:
    """The rule of a user's optimiser, for weights of certain shapes. Making one refuses an optimiser that cannot work.

    That is a function which makes a transformation from each step's learning rate, such as `optax.lion`, or a ready
    transformation with a rate of its own, such as `optax.lion(3e-4)`.
    """

    def __init__(
        self, optimizer: Transformation | Callable[[float | jax.Array], Transformation], shapes: Params
    ) -> None:
        self._make = (lambda rate: optimizer) if isinstance(optimizer, Transformation) else optimizer
        self.has_own_rate = self._make is not optimizer
        try:
            jax.eval_shape(self._survey, shapes, _VALUES)
            traced = jax.jit(self.moved).trace(shapes, self.state_shapes(shapes), shapes, _VALUES)
            program = program_text(traced)
        except LongRNNError:
            raise
        except Exception as error:
            reason = " ".join(str(error).split())[:300].rstrip(".")
            names = ", ".join([*shapes][:12] + (["..."] if len(shapes) > 12 else []))
            raise LongRNNError(
                f"optimizer cannot update these weights ({type(error).__name__}: {reason}). It runs under jax.jit, "
                "and gets the gradient, the weights and the loss as `value`, but no `value_fn`. The weights are a flat "
                f"dict of {names}."
            ) from error
        if not (self.has_own_rate or _reads_rate(traced)):  # the log would misreport it
            raise LongRNNError(
                f"optimizer is the function {name_of(self._make)}, but the updates of what it makes do not depend on "
                "the learning rate that it is given in each step. Call it yourself, and pass the transformation."
            )
        # A program's text does not say which Python function it calls back.
        self._key = id(self) if "callback" in program else digest_of(program)
        kinds = " ".join(dict.fromkeys(_state_types(self._structure))) or "stateless"
        # The first state counts too: that is where `optax.inject_hyperparams` puts the rate.
        digest = digest_of(program + program_text(jax.jit(self.initial_state).trace(shapes, _FLOAT)))
        state = [f"{array.dtype}{list(array.shape)}" for array in self.state_shapes(shapes)[_NAME]]
        self.fingerprint = Fingerprint(kinds if self.has_own_rate else name_of(self._make), digest, state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OptaxRule) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def state_shapes(self, shapes: Params) -> State:
        return {_NAME: [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in self._leaves if math.prod(leaf.shape)]}

    def initial_state(self, params: Params, rate: float) -> State:
        return self._packed(self._make(rate).init(params))

    def moved(self, params: Params, state: State, grads: Params, values: StepValues) -> tuple[Params, State]:
        updates, after = _update(self._make(values.rate), grads, self._unpacked(state), params, values.loss)
        return optax.apply_updates(params, updates), self._packed(after)

    def own_rate(self, state: State) -> float | None:
        """Read the rate from `optax.inject_hyperparams`, if that is last in the chain, so that nothing rescales it."""
        last = self._unpacked(state)
        while type(last) is tuple and last:
            last = last[-1]
        rate = getattr(last, "hyperparams", {}).get("learning_rate")
        return None if rate is None or np.ndim(rate) else float(rate)

    def _survey(self, params: Params, values: StepValues) -> None:
        """Note the state's tree after a traced update, since a first state may have an integer where floats follow."""
        transformation = self._make(values.rate)
        if not isinstance(transformation, Transformation):
            raise LongRNNError(
                f"optimizer is the function {name_of(self._make)}, which gives {quote(type(transformation).__name__)} "
                "for a learning rate. It must give an optax transformation. A schedule is passed as lr."
            )
        before = transformation.init(params)
        _, after = _update(transformation, params, before, params, values.loss)
        leaves, self._structure = jax.tree.flatten(after)
        first, structure = jax.tree.flatten(before)
        if (structure, list(map(np.shape, first))) != (self._structure, list(map(np.shape, leaves))):
            raise LongRNNError(
                "The state of optimizer has another structure or other shapes after an update than at first, so it "
                "cannot be planned or saved. Have its `init` give all the arrays that its `update` does."
            )
        self._leaves = [
            _Leaf(_plain(leaf).shape, _plain(leaf).dtype, jax.random.key_impl(leaf) if _is_key(leaf) else None)
            for leaf in leaves
        ]

    def _packed(self, state: Tree) -> State:
        """Copy the state's leaves, since it may hold the weights, or one array twice, and all will be donated."""
        pairs = zip(jax.tree.leaves(state), self._leaves, strict=True)
        return {_NAME: [jnp.array(_plain(array), leaf.dtype) for array, leaf in pairs if math.prod(leaf.shape)]}

    def _unpacked(self, state: State) -> Tree:
        kept = iter(state[_NAME])

        def rebuilt(leaf: _Leaf) -> jax.Array:
            array = next(kept) if math.prod(leaf.shape) else jnp.zeros(leaf.shape, leaf.dtype)
            return array if leaf.key_impl is None else jax.random.wrap_key_data(array, impl=leaf.key_impl)

        return jax.tree.unflatten(self._structure, map(rebuilt, self._leaves))


def _update(transformation: Transformation, grads: Params, state: Tree, params: Params, loss: jax.Array) -> Tree:
    """Call `update`, with the loss if it takes one. optax's own wrapper would keep that from `MultiSteps`."""
    parameters = inspect.signature(transformation.update).parameters.values()
    takes_loss = any(each.name == "value" or each.kind is each.VAR_KEYWORD for each in parameters)
    return transformation.update(grads, state, params, **({"value": loss} if takes_loss else {}))


def _reads_rate(moved: jax.stages.Traced) -> bool:
    jaxpr = moved.jaxpr.jaxpr
    rate = StepValues(*jaxpr.invars[-len(_VALUES) :]).rate
    return any(operand is rate for equation in jaxpr.eqns for operand in equation.invars)


def _state_types(structure: Any) -> Iterator[str]:
    """Name the types in a state's tree, as `ScaleByLion`."""
    name = node[0].__name__ if (node := structure.node_data()) else ""
    if name.endswith("State") and name != "EmptyState":
        yield name.removesuffix("State")
    for child in structure.children():
        yield from _state_types(child)


def _is_key(leaf: object) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: jax.Array) -> jax.Array:
    return jax.random.key_data(leaf) if _is_key(leaf) else jnp.asarray(leaf)
