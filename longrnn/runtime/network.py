"""A network with an output at each position, built in or the user's own, as functions of a window and its seam."""

import functools
import hashlib
import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.config import Architecture, Dtype, Kernel
from longrnn.data.packing import Shape
from longrnn.data.windows import Window
from longrnn.encoders.base import Encoder, Outputs
from longrnn.errors import LongRNNError
from longrnn.nn.blocks import Recording, can_record
from longrnn.nn.context import Context, Scores, Sizes
from longrnn.nn.heads import Classes, Head
from longrnn.nn.remat import in_blocks
from longrnn.nn.tagger import Tagger
from longrnn.runtime.costs import Costs, profile_of
from longrnn.runtime.structure import Params, Structure
from longrnn.stitch.seam import Seam
from longrnn.storage.model_folder import Stored

OwnNetwork = Callable[..., Any]
"""`network(sizes, rngs=...)`, which gives a module that is called as `module(inputs, context)`."""

_SAMPLE = Shape(lanes=3, window=5)
"""For tracing. The sizes differ, so that swapped axes show."""


class Pass(NamedTuple):
    """What a network makes of a window."""

    scores: Scores
    hidden_states: Array
    leaving: Seam


def sizes_of(encoder: Encoder, scheme: Outputs) -> Sizes:
    """The sizes of a network that reads what `encoder` gives, and scores the classes of `scheme`."""
    return Sizes(encoder.id_count, encoder.feature_count, len(scheme.classes))


class Network(Structure[Any]):
    """The built-in tagger of an `architecture`, or the user's `own` network, with the head that reads its scores."""

    def __init__(
        self,
        architecture: Architecture,
        sizes: Sizes,
        kernel: Kernel = "auto",
        dtype: Dtype = "float32",
        *,
        own: OwnNetwork | None = None,
        head: Head | None = None,
    ) -> None:
        self.architecture = architecture
        self.sizes = sizes
        self.own = own
        self.head = head or Classes()
        make = functools.partial(own, sizes) if own else functools.partial(Tagger, architecture, sizes)
        super().__init__(make, kernel, dtype)
        self.seam_shapes = functools.cache(self._seam_shapes)
        self._lane_seam = jax.eval_shape(self._survey, self.shapes, self.window_shapes(_SAMPLE, training=False))

    @classmethod
    def of_stored(
        cls, stored: Stored, kernel: Kernel = "auto", own: OwnNetwork | None = None, head: Head | None = None
    ) -> Self:
        """Build the network that a stored model describes."""
        return cls(stored.architecture, sizes_of(stored.encoder, stored.scheme), kernel, own=own, head=head)

    @property
    def reads_ahead(self) -> bool:
        """Whether any layer has a backward carry."""
        return bool(self._lane_seam.backward)

    def run(
        self,
        params: Params,
        seam: Seam | None,
        window: Window,
        *,
        remat_block: int | None = None,
        block: int | None = None,
    ) -> Pass:
        """Call the network. With `block`, each carry that leaves is replaced by its `BlockCarries`."""
        recording = Recording(block, self.backend.tolerance) if block else None
        return self._call(params, window, Context(window, seam, remat_block, recording))

    def loss(self, params: Params, seam: Seam, window: Window, remat_block: int | None = None) -> tuple[Array, Seam]:
        """The window's summed loss. With `remat_block` it is the same, and activations are recomputed in blocks.

        A forward-only network then keeps nothing but a seam for each block. One that reads both ways cannot finish a
        block by itself, and also keeps each layer's outputs.
        """

        def add_loss(layer: Any, total: Array, part: tuple[Array, Any, Any]) -> tuple[Array, None]:
            states, targets, weights = part
            return total + self.head.loss(layer(states), targets, weights), None

        def whole_block(carry: tuple[Array, Seam], part: Window) -> tuple[tuple[Array, Seam], None]:
            (layer, states), _, leaving = self.run(params, carry[1], part)
            return (add_loss(layer, carry[0], (states, part.targets, part.weights))[0], leaving), None

        zero = jnp.zeros((), jnp.result_type(*params.values()))
        if not seam.backward:
            return in_blocks(whole_block, (zero, seam), window, remat_block)[0]
        (layer, states), _, leaving = self.run(params, seam, window, remat_block=remat_block)
        labelled = (states, window.targets, window.weights)
        return in_blocks(functools.partial(add_loss, layer), zero, labelled, remat_block)[0], leaving

    def outputs(self, scores: Scores) -> Array:
        """The head's rows for these scores, such as log probabilities."""
        return self.head.outputs(scores.layer(scores.states))

    def window_shapes(self, shape: Shape, *, training: bool, more: int = 0) -> Window:
        """The shapes of a window, with `more` columns of ids than the network reads."""

        def array(dtype: Any, *trailing: int) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((shape.window, shape.lanes, *trailing), dtype)

        if self.sizes.ids:
            inputs = array(np.int32, self.architecture.ngrams + more)
        else:
            inputs = array(np.float32, self.sizes.features)
        target = self.head.target_of(self.sizes.classes)
        labels = (array(target.dtype, *target.shape), array(np.float32), array(np.uint32)) if training else ()
        return Window(inputs, array(bool), array(bool), *labels)

    def blank_seam(self, lanes: int) -> Seam:
        """Zeros, on the host. Any carries will do for a lane's outer edges, since those are flagged as resets."""
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self.seam_shapes(lanes))

    @functools.cached_property
    def digest(self) -> str:
        """A digest of what it computes, which changes with a user's code, and also with the version of JAX."""
        arguments = self.shapes, self._lane_seam
        programs = [
            jax.make_jaxpr(self._random_weights)(np.uint32(0)),
            jax.make_jaxpr(self.loss)(*arguments, self.window_shapes(_SAMPLE, training=True)),
            jax.make_jaxpr(self._inferred)(*arguments, self.window_shapes(_SAMPLE, training=False)),
        ]
        digest = hashlib.sha256(" ".join(self.shapes).encode())
        for program in programs:
            digest.update(re.sub(r"0x[0-9a-f]+", "", str(program)).encode())  # which are addresses of functions
            for constant in program.consts:
                is_key = jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key)
                digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
        return digest.hexdigest()

    def _identity(self) -> Hashable:
        # Code may read anything, such as a global that a sweep changes, so only its traces can identify it.
        code = self.digest if self.own or self.head.own_loss else None
        return self.architecture, self.sizes, self.head, self.own, code

    def _inferred(self, params: Params, seam: Seam, window: Window) -> tuple[Array, Array]:
        result = self.run(params, seam, window)
        return self.outputs(result.scores), result.hidden_states

    def _call(self, params: Params, window: Window, context: Context) -> Pass:
        result = self.bind(params)(jnp.asarray(window.inputs), context)
        if isinstance(result, Scores):
            return Pass(result, result.states, context.leaving)
        hidden_states = context.calls[-1].outputs if context.calls else result
        return Pass(Scores(_unchanged, result), hidden_states, context.leaving)

    def _survey(self, params: Params, window: Window) -> Seam:
        """Note what one traced call shows of the network, and give its seam."""
        context = Context(window, None)
        (layer, states), hidden_states, leaving = self._call(params, window, context)
        expected = (_SAMPLE.window, _SAMPLE.lanes, self.sizes.classes)
        if (found := getattr(layer(states), "shape", "no array")) != expected:
            raise LongRNNError(
                f"For inputs of the shape {window.inputs.shape}, the network gave {found}. It must give the scores "
                f"[position, lane, sizes.classes], here {expected}."
            )
        self.hidden_width = int(np.prod(hidden_states.shape[2:]))
        self.runs_in_blocks = bool(leaving.forward) and all(can_record(call.layer) for call in context.calls)
        """Whether it can tag one document as many lanes at once."""
        self.costs = Costs(profile_of(context.calls, self.shapes, self.sizes, window.inputs.shape[2]), self.backend)
        return leaving

    def _seam_shapes(self, lanes: int) -> Seam:
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct((lanes, *x.shape[1:]), x.dtype), self._lane_seam)


def _unchanged(scores: Array) -> Array:
    return scores
