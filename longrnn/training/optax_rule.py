"""Any optax transformation as an update rule.

Between steps its state is a list of plain arrays, which can be donated, placed on devices and saved like the weights.
The state's own tree, with its random keys and its empty arrays, is rebuilt inside the program.
"""

import contextlib
import inspect
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from longrnn.errors import LongRNNError, quote
from longrnn.own_code import Transformation, name_of
from longrnn.runtime.structure import Params
from longrnn.training.fingerprints import Fingerprint, digest_of, program_text
from longrnn.training.update_rules import State, StepValues, UpdateRule

_NAME = "optimiser"
"""The state's name in a checkpoint."""
_FLOAT = jax.ShapeDtypeStruct((), np.float32)
_VALUES = StepValues(jax.ShapeDtypeStruct((), np.int32), _FLOAT, _FLOAT)  # type: ignore[arg-type]


class _Leaf(NamedTuple):
    """One leaf of the state, as a plain array."""

    shape: tuple[int, ...]
    dtype: np.dtype
    key_impl: Any
    """The kind of random key whose data it is, or None."""

    @classmethod
    def of(cls, leaf: Any) -> Self:
        plain = _plain(leaf)
        return cls(plain.shape, plain.dtype, jax.random.key_impl(leaf) if _is_key(leaf) else None)

    @property
    def is_kept(self) -> bool:
        """Whether it has any elements. Orbax refuses an array that has none."""
        return math.prod(self.shape) > 0


class _Layout(NamedTuple):
    """The tree of a transformation's state, for weights of certain shapes."""

    structure: Any
    leaves: list[_Leaf]

    def packed(self, state: Any) -> list[jax.Array]:
        """Copy the state's leaves, since it may hold the weights, or one array twice, and all will be donated."""
        pairs = zip(jax.tree.leaves(state), self.leaves, strict=True)
        return [jnp.array(_plain(array), leaf.dtype) for array, leaf in pairs if leaf.is_kept]

    def unpacked(self, arrays: list[Any]) -> Any:
        """Rebuild the state that `packed` was given."""
        kept = iter(arrays)

        def rebuilt(leaf: _Leaf) -> Any:
            array = next(kept) if leaf.is_kept else jnp.zeros(leaf.shape, leaf.dtype)
            return array if leaf.key_impl is None else jax.random.wrap_key_data(array, impl=leaf.key_impl)

        return jax.tree.unflatten(self.structure, map(rebuilt, self.leaves))


class OptaxRule(UpdateRule):
    """The rule of a function that makes a transformation from each step's learning rate, such as `optax.lion`."""

    def __init__(self, make: Callable[[Any], Transformation]) -> None:
        self._make = make
        self._layouts: dict[Hashable, _Layout] = {}
        self._programs: dict[Hashable, str] = {}

    def state_shapes(self, shapes: Params) -> State:
        leaves = self._layout(shapes).leaves
        return {_NAME: [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves if leaf.is_kept]}

    def initial_state(self, params: Params, rate: float) -> State:
        return {_NAME: self._layout(params).packed(self._make(rate).init(params))}

    def moved(self, params: Params, state: State, grads: Params, values: StepValues) -> tuple[Params, State]:
        layout = self._layout(params)
        updates, after = _update(self._make(values.rate), grads, layout.unpacked(state[_NAME]), params, values.loss)
        return optax.apply_updates(params, updates), {_NAME: layout.packed(after)}

    def program_key(self, shapes: Params) -> Hashable:
        program = self._program(shapes)
        # A program's text does not say which Python function it calls back.
        return self if "callback" in program else digest_of(program)

    def fingerprint(self, shapes: Params) -> Fingerprint:
        # The first state counts too: that is where `optax.inject_hyperparams` puts the rate.
        digest = digest_of(self._program(shapes) + program_text(jax.jit(self.initial_state).trace(shapes, _FLOAT)))
        state = [f"{array.dtype}{list(array.shape)}" for array in self.state_shapes(shapes)[_NAME]]
        return Fingerprint(self._name(shapes), digest, state)

    def _name(self, shapes: Params) -> str:
        return name_of(self._make)

    def _program(self, shapes: Params) -> str:
        if (key := _key_of(shapes)) not in self._programs:
            with _explaining(shapes):
                traced = jax.jit(self.moved).trace(shapes, self.state_shapes(shapes), shapes, _VALUES)
                self._check_rate(traced.jaxpr.jaxpr)
                self._programs[key] = program_text(traced)
        return self._programs[key]

    def _check_rate(self, jaxpr: Any) -> None:
        """Refuse a function whose transformation ignores the rate, which the log would then misreport."""
        rate = StepValues(*jaxpr.invars[-len(_VALUES) :]).rate
        if not any(operand is rate for equation in jaxpr.eqns for operand in equation.invars):
            raise LongRNNError(
                f"optimizer is the function {name_of(self._make)}, but the updates of what it makes do not depend on "
                "the learning rate that it is given in each step. Call it yourself, and pass the transformation."
            )

    def _layout(self, shapes: Params) -> _Layout:
        key = _key_of(shapes)

        def trace(params: Params, values: StepValues) -> None:
            self._layouts[key] = self._traced_layout(params, values)

        if key not in self._layouts:
            with _explaining(shapes):
                jax.eval_shape(trace, shapes, _VALUES)
        return self._layouts[key]

    def _traced_layout(self, params: Params, values: StepValues) -> _Layout:
        """Take the types from after an update, since a first state may have the integer 0 where floats follow."""
        transformation = self._make(values.rate)
        if not isinstance(transformation, Transformation):
            raise LongRNNError(
                f"optimizer is the function {name_of(self._make)}, which gives {quote(type(transformation).__name__)} "
                "for a learning rate. It must give an optax transformation. A schedule is passed as lr."
            )
        before = transformation.init(params)
        _, after = _update(transformation, params, before, params, values.loss)
        if _outline(before) != _outline(after):
            raise LongRNNError(
                "The state of optimizer has another structure or other shapes after an update than at first, so it "
                "cannot be planned or saved. Have its `init` give all the arrays that its `update` does."
            )
        leaves, structure = jax.tree.flatten(after)
        return _Layout(structure, list(map(_Leaf.of, leaves)))


class FixedOptaxRule(OptaxRule):
    """The rule of a ready transformation, such as `optax.lion(3e-4)`, which has a learning rate of its own."""

    def __init__(self, transformation: Transformation) -> None:
        super().__init__(lambda rate: transformation)

    def rate_used(self, params: Params, state: State, offered: float) -> float | None:
        """Read the rate from `optax.inject_hyperparams`, if that is last in the chain, so that nothing rescales it."""
        last = self._layout(params).unpacked(state[_NAME])
        while type(last) is tuple and last:
            last = last[-1]
        rate = getattr(last, "hyperparams", {}).get("learning_rate")
        return None if rate is None or np.ndim(rate) else float(rate)

    def _name(self, shapes: Params) -> str:
        """Name it by the types in its state, as `ScaleByLion`."""
        kinds = dict.fromkeys(_state_types(self._layout(shapes).structure))
        return " ".join(kind.removesuffix("State") for kind in kinds if kind != "EmptyState") or "stateless"

    def _check_rate(self, jaxpr: Any) -> None:
        """Accept it: the rate that is offered is not meant to be used."""


def _update(transformation: Transformation, grads: Params, state: Any, params: Params, loss: jax.Array) -> Any:
    """Call `update`, with the loss if it takes one. optax's own wrapper would keep that from `MultiSteps`."""
    parameters = inspect.signature(transformation.update).parameters.values()
    takes_loss = any(each.name == "value" or each.kind is each.VAR_KEYWORD for each in parameters)
    return transformation.update(grads, state, params, **({"value": loss} if takes_loss else {}))


@contextlib.contextmanager
def _explaining(shapes: Params) -> Iterator[None]:
    """Report a failure to trace the transformation, with what it is given."""
    try:
        yield
    except LongRNNError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:300].rstrip(".")
        names = ", ".join([*shapes][:12] + (["..."] if len(shapes) > 12 else []))
        raise LongRNNError(
            f"optimizer cannot update these weights ({type(error).__name__}: {reason}). It runs under jax.jit, and "
            f"gets the gradient, the weights and the loss as `value`, but no `value_fn`. The weights are a flat dict "
            f"of {names}."
        ) from error


def _state_types(structure: Any) -> Iterator[str]:
    if (node := structure.node_data()) and node[0].__name__.endswith("State"):
        yield node[0].__name__
    for child in structure.children():
        yield from _state_types(child)


def _key_of(shapes: Params) -> Hashable:
    return frozenset((name, array.shape, array.dtype) for name, array in shapes.items())


def _outline(state: Any) -> tuple[object, list[tuple[int, ...]]]:
    """Give a state's tree and the shapes of its leaves."""
    leaves, structure = jax.tree.flatten(state)
    return structure, [_plain(leaf).shape for leaf in leaves]


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: Any) -> jax.Array:
    return jax.random.key_data(leaf) if _is_key(leaf) else jnp.asarray(leaf)
