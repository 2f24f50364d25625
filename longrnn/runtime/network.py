"""A network as plain JAX sees it: a structure, and weights in a dict."""

import functools
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import jax
import numpy as np
from flax import nnx

from longrnn.config import Architecture, Dtype, Kernel
from longrnn.data.corpus import Encoder
from longrnn.data.packing import Shape
from longrnn.data.windows import Window
from longrnn.encoders.alphabet import Alphabet
from longrnn.kernels.choice import choose_backend
from longrnn.nn.tagger import Sizes, Tagger
from longrnn.runtime.costs import Costs
from longrnn.stitch.seam import Seam
from longrnn.storage.model_folder import Stored

Params = dict[str, Any]
"""Weights by name. A plain dict crosses `jax.jit` far faster than a module, and is what gets saved."""


M = TypeVar("M", bound=nnx.Module)


def sizes_of(encoder: Encoder, scheme: Any) -> Sizes:
    ids, features = (encoder.size, 0) if isinstance(encoder, Alphabet) else (0, encoder.width)
    return Sizes(ids, features, len(scheme.classes))


class Structure(Generic[M]):
    """A module without its weights: pure functions of `Params`. Making one allocates nothing."""

    def __init__(
        self, module: Callable[..., M], architecture: Architecture, sizes: Sizes, kernel: Kernel, dtype: Dtype
    ) -> None:
        self.architecture, self.sizes = architecture, sizes
        kernel = kernel if architecture.cell == "lstm" else "portable"
        self.backend = choose_backend(kernel, dtype, architecture.hidden_size)
        self.kernel = self.backend.description
        self._make = lambda key: module(architecture, sizes, kernel, dtype, nnx.Rngs(key))
        self._initial = jax.jit(lambda seed: _named(nnx.state(self._make(jax.random.key(seed)))))
        self._graph, state = nnx.split(nnx.eval_shape(lambda: self._make(0)))
        self._structure = jax.tree.structure(state)
        self.shapes: Params = {name: jax.ShapeDtypeStruct(x.shape, x.dtype) for name, x in _named(state).items()}

    @classmethod
    def of_stored(cls, stored: Stored, kernel: Kernel = "auto") -> Self:
        """Build the network that a stored model describes."""
        return cls(stored.architecture, sizes_of(stored.encoder, stored.scheme), kernel)  # type: ignore[call-arg, arg-type]

    def initial(self, seed: int) -> Params:
        return self._initial(np.uint32(seed))

    def lower_initial(self) -> Any:
        return self._initial.lower(np.uint32(0))

    def bind(self, params: Params) -> M:
        return nnx.merge(self._graph, jax.tree.unflatten(self._structure, [params[name] for name in self.shapes]))


class Network(Structure[Tagger]):
    def __init__(
        self, architecture: Architecture, sizes: Sizes, kernel: Kernel = "auto", dtype: Dtype = "float32"
    ) -> None:
        super().__init__(Tagger, architecture, sizes, kernel, dtype)
        self.costs = Costs(architecture, sizes, self.backend)
        self.seam_shapes = functools.cache(self._seam_shapes)

    def _seam_shapes(self, lanes: int) -> Seam:
        return jax.eval_shape(lambda params: self.bind(params).stack.fresh_seam(lanes), self.shapes)

    def window_shapes(self, shape: Shape, *, training: bool, more: int = 0) -> Window:
        """With `more` columns of ids than the network reads."""

        def array(dtype: Any, *trailing: int) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((shape.window, shape.lanes, *trailing), dtype)

        labels = (array(np.int32), array(np.float32), array(np.uint32)) if training else ()
        inputs = (
            array(np.int32, self.architecture.ngrams + more)
            if self.sizes.ids
            else array(np.float32, self.sizes.features)
        )
        return Window(inputs, array(bool), array(bool), *labels)

    def blank_seam(self, lanes: int) -> Seam:
        """Zeros, on the host. Any carries will do for a lane's outer edges, since those are flagged as resets."""
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self.seam_shapes(lanes))


def _named(state: Any) -> Params:
    return {".".join(map(str, path)): variable.get_value() for path, variable in nnx.to_flat_state(state)}
