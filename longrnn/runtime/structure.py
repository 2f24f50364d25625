"""A module as plain JAX sees it: a structure, and weights in a dict."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from flax import nnx
from jax.stages import Lowered

from longrnn.arrays import Program
from longrnn.config import Dtype, InferenceDtype, Kernel
from longrnn.errors import LongRNNError
from longrnn.kernels.choice import layer_backend, portable_backend, preferring
from longrnn.kernels.portable import Backend
from longrnn.nn.layer import Layer
from longrnn.nn.scan import WindowCell

Params = dict[str, Any]
"""Weights by name. A plain dict crosses `jax.jit` far faster than a module, and is what gets saved."""

M = TypeVar("M", bound=nnx.Module)
T = TypeVar("T")


class Structure(Generic[M]):
    """A module without its weights: pure functions of `Params`. Making one allocates nothing.

    The latest few structures keep their compiled programs, which equal ones share. So runs that differ only in their
    seed or their optimiser compile the network once in a process.
    """

    added_losses: tuple[str, ...] = ()
    """The names that it gives to `Context.add_loss`."""

    def __init__(self, make: Callable[..., M], kernel: Kernel, dtype: Dtype | InferenceDtype) -> None:
        """`make(rngs=...)` builds the module, whose cells follow `kernel` and `dtype`."""
        self._make = make
        self._preferences = (kernel, dtype)
        module = nnx.eval_shape(lambda: self._built(0))
        self._graph, state = nnx.split(module)
        self._structure = jax.tree.structure(state)
        self.shapes: Params = {name: jax.ShapeDtypeStruct(x.shape, x.dtype) for name, x in _named(state).items()}
        cells = {_dotted(path): node for path, node in nnx.iter_graph(module) if isinstance(node, WindowCell)}
        self._backends = tuple(cell.backend for cell in cells.values())
        with preferring(kernel, dtype):
            self._of_layers = layer_backend()
        has_layers = any(isinstance(node, Layer) for _, node in nnx.iter_graph(module))
        without_cells = self._of_layers if has_layers else portable_backend(dtype)
        self.backend: Backend = self._backends[0] if cells else without_cells
        self.kernel = self.backend.description
        self.recurrent_weights = [f"{path}.{cell.recurrent_weights}" for path, cell in cells.items()]
        """The names of the matrices that weight dropout masks."""

    def initial(self, seed: int) -> Params:
        """Random weights."""
        return self._initializer()(np.uint32(seed))

    def lower_initial(self) -> Lowered:
        """The program that makes them, lowered and not run."""
        return self._initializer().lower(np.uint32(0))

    def bind(self, params: Params) -> M:
        """The module with these weights."""
        return nnx.merge(self._graph, jax.tree.unflatten(self._structure, [params[name] for name in self.shapes]))

    @contextlib.contextmanager
    def in_precision(self) -> Iterator[None]:
        """Give what is traced within its kernel, and the precision of its back end, such as TF32 under `mixed`."""
        precision = self.backend.precision
        products = jax.default_matmul_precision(precision) if precision else contextlib.nullcontext()
        with products, preferring(*self._preferences):
            yield

    def shared(self, purpose: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, or gave for this purpose to an equal structure. It is for holders of compiled programs."""
        if purpose not in self._programs:
            self._programs[purpose] = make()
        return self._programs[purpose]

    def _identity(self) -> Hashable:
        """A value that is equal only between structures that compute the same."""
        raise NotImplementedError

    @functools.cached_property
    def _programs(self) -> dict[Hashable, Any]:
        kind: type = type(self)
        return _programs_of(kind, self._identity(), self._backends, self._of_layers)

    def _initializer(self) -> Program:
        return self.shared("initial weights", lambda: jax.jit(self._random_weights))

    def _random_weights(self, seed: jax.Array) -> Params:
        return _named(nnx.state(self._built(jax.random.key(seed))))

    def _built(self, key: int | jax.Array) -> M:
        with preferring(*self._preferences):
            module = self._make(rngs=nnx.Rngs(key))
        if not isinstance(module, nnx.Module):
            raise LongRNNError(f"The network gave a {type(module).__name__}. It must give a flax.nnx.Module.")
        return module


@functools.lru_cache(4)  # a run has one structure for training, and one for inference
def _programs_of(*identity: object) -> dict[Hashable, Any]:
    return {}


def _named(state: nnx.State) -> Params:
    params = {}
    for path, variable in nnx.to_flat_state(state):
        name = _dotted(path)
        if not isinstance(variable, nnx.Param) or variable.get_value().dtype != np.float32:
            raise LongRNNError(
                f"The network holds {name}, and may hold only float32 nnx.Param weights. Use context.dropout for "
                "nnx.Dropout and nnx.LayerNorm for nnx.BatchNorm, and keep constants outside the module."
            )
        params[name] = variable.get_value()
    return params


def _dotted(path: tuple[object, ...]) -> str:
    return ".".join(map(str, path))
