"""The tagger as plain JAX sees it: a structure, and weights in a dict."""

import functools
from typing import Any

import jax
import numpy as np
from flax import nnx

from longrnn.config import Architecture, Dtype, Kernel
from longrnn.data.alphabet import Alphabet
from longrnn.data.corpus import Encoder
from longrnn.data.packing import Shape
from longrnn.data.scheme import Scheme
from longrnn.data.tiles import Window
from longrnn.kernels.choice import choose_backend, describe_backend
from longrnn.kernels.native import Native
from longrnn.nn.costs import Costs
from longrnn.nn.stack import Seam
from longrnn.nn.tagger import Sizes, Tagger

Params = dict[str, Any]
"""Weights by name. A plain dict crosses `jax.jit` far faster than a module, and is what gets saved."""


def sizes_of(encoder: Encoder, scheme: Scheme) -> Sizes:
    ids, features = (encoder.size, 0) if isinstance(encoder, Alphabet) else (0, encoder.width)
    return Sizes(ids, features, len(scheme.leaves))


class Network:
    """A tagger's structure without its weights: pure functions of `Params`. Making one allocates nothing."""

    def __init__(
        self, architecture: Architecture, sizes: Sizes, kernel: Kernel = "auto", dtype: Dtype = "float32"
    ) -> None:
        self.architecture, self.sizes = architecture, sizes
        kernel = kernel if architecture.cell == "lstm" else "portable"
        self.native, self.kernel = isinstance(choose_backend(kernel, dtype), Native), describe_backend(kernel, dtype)
        self.costs = Costs(architecture, sizes, native=self.native)
        self.seam_shapes = functools.cache(self._seam_shapes)
        self._make = lambda key: Tagger(architecture, sizes, kernel, dtype, nnx.Rngs(key))
        self._initial = jax.jit(lambda seed: _named(nnx.state(self._make(jax.random.key(seed)))))
        self._graph, state = nnx.split(nnx.eval_shape(lambda: self._make(0)))
        self._structure = jax.tree.structure(state)
        self.shapes: Params = {name: jax.ShapeDtypeStruct(x.shape, x.dtype) for name, x in _named(state).items()}

    def initial(self, seed: int) -> Params:
        return self._initial(np.uint32(seed))

    def lower_initial(self) -> Any:
        return self._initial.lower(np.uint32(0))

    def bind(self, params: Params) -> Tagger:
        return nnx.merge(self._graph, jax.tree.unflatten(self._structure, [params[name] for name in self.shapes]))

    def _seam_shapes(self, lanes: int) -> Seam:
        return jax.eval_shape(lambda params: self.bind(params).stack.fresh_seam(lanes), self.shapes)

    def window_shapes(self, shape: Shape, *, training: bool) -> Window:
        def array(dtype: Any, *trailing: int) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((shape.window, shape.lanes, *trailing), dtype)

        labels = (array(np.int32), array(np.float32), array(np.uint32)) if training else ()
        inputs = array(np.int32, self.architecture.ngrams) if self.sizes.ids else array(np.float32, self.sizes.features)
        return Window(inputs, array(bool), array(bool), *labels)

    def blank_seam(self, lanes: int) -> Seam:
        """Zeros, on the host. Any carries will do for a lane's outer edges, since those are flagged as resets."""
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self.seam_shapes(lanes))


def _named(state: Any) -> Params:
    return {".".join(map(str, path)): variable.get_value() for path, variable in nnx.to_flat_state(state)}
