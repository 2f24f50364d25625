"""A network with an output at each position, built in or the user's own, as functions of a window and its seam."""

import functools
import hashlib
import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array

from longrnn.arrays import Tree
from longrnn.config import Architecture, Dtype, InferenceDtype, Kernel
from longrnn.data.encoders.base import Encoder, Outputs
from longrnn.data.packing import Shape
from longrnn.data.stride import Stride
from longrnn.data.windows import ABSENT, Window
from longrnn.errors import LongRNNError
from longrnn.nn.blocks import Recording
from longrnn.nn.classifier import Classifier, StridedClassifier
from longrnn.nn.context import Context, HaloNetwork, Scores, Sizes, at_place, folded, unfolded
from longrnn.nn.heads import Classes, Head, Labelled
from longrnn.nn.layer import Layer
from longrnn.nn.remat import in_blocks
from longrnn.nn.scan import stands_for_call
from longrnn.nn.strided import StridedTagger
from longrnn.nn.tagger import Tagger
from longrnn.nn.word_tagger import WordTagger
from longrnn.runtime.costs import Costs, profile_of, with_stride
from longrnn.runtime.structure import Params, Structure
from longrnn.stitch.seam import Carries, Seam
from longrnn.storage.model_folder import Stored

OwnNetwork = Callable[..., nnx.Module]
"""`network(sizes, rngs=...)`, which gives a module that is called as `module(inputs, context)`."""

_SAMPLE = Shape(lanes=3, window=5)
"""For tracing. The sizes differ, so that swapped axes show."""


class Pass(NamedTuple):
    """What a network makes of a window."""

    scores: Scores
    hidden_states: Array
    """With a stride, they have a row for each position or for each step."""
    leaving: Seam


class Losses(NamedTuple):
    """A window's sums."""

    total: Array
    added: tuple[Array, ...]
    """The part of that of each loss that the network adds, and last the weight of all positions in one of those."""


_Sum = tuple[Losses, Carries]
"""The losses so far, and the head's carries."""


def sizes_of(encoder: Encoder, scheme: Outputs) -> Sizes:
    """The sizes of a network that reads what `encoder` gives, and scores the classes of `scheme`."""
    features = len(encoder.side.mean) if encoder.side else encoder.spec.feature_count
    return Sizes(encoder.spec.id_count, features, len(scheme.classes), spellings=encoder.spec.spellings)


class Network(Structure[Any]):
    """The built-in tagger of an `architecture`, or the user's `own` network, with the head that reads its scores."""

    def __init__(
        self,
        architecture: Architecture,
        sizes: Sizes,
        kernel: Kernel = "auto",
        dtype: Dtype | InferenceDtype = "float32",
        *,
        own: OwnNetwork | None = None,
        head: Head | None = None,
        labelled_share: float = 1.0,
    ) -> None:
        """`labelled_share` is the training data's targets for each position, which an added loss is weighted by."""
        self.architecture = architecture
        self.sizes = sizes = sizes._replace(stride=architecture.stride)
        self.own = own
        make = functools.partial(own, sizes) if own else functools.partial(self._built_in, architecture, sizes)
        super().__init__(make, kernel, dtype)
        self.head = (head or Classes()).on(self.backend)
        module = self.bind(self.shapes)
        self._reads_rows = isinstance(module, HaloNetwork)
        self.stride = Stride(architecture.stride, module.halo if self._reads_rows else 0)
        """A row of its windows is one step of this."""
        self.seam_shapes = functools.cache(self._seam_shapes)
        self._lane_seam = jax.eval_shape(self._survey, self.shapes, self.window_shapes(_SAMPLE, training=False))
        self.reads_documents = own is not None
        """Whether its windows need their `documents` in training."""
        if self.reads_documents:
            jax.eval_shape(self._survey_training, self.shapes, self.window_shapes(_SAMPLE, training=True))
        self._weight_of_added = labelled_share if self.added_losses else 1.0

    @classmethod
    def of_stored(
        cls,
        stored: Stored,
        kernel: Kernel = "auto",
        own: OwnNetwork | None = None,
        head: Head | None = None,
        dtype: InferenceDtype = "float32",
    ) -> Self:
        """Build the network that a stored model describes."""
        return cls(stored.architecture, sizes_of(stored.encoder, stored.scheme), kernel, dtype, own=own, head=head)

    @staticmethod
    def _built_in(architecture: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> nnx.Module:
        """Make the module. A task with a network of its own overrides this."""
        if architecture.pooling:
            return (StridedClassifier if sizes.stride > 1 else Classifier)(architecture, sizes, rngs=rngs)
        kind = WordTagger if sizes.spellings else StridedTagger if sizes.stride > 1 else Tagger
        return kind(architecture, sizes, rngs=rngs)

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
        return self._call(params, window, Context(window, seam, remat_block, recording, self.stride.length))

    def run_with_context(
        self, params: Params, seam: Seam | None, window: Window, remat_block: int | None = None
    ) -> tuple[Pass, Context]:
        """Call the network, and also give its context, which has noted what it did."""
        context = Context(window, seam, remat_block, stride=self.stride.length)
        return self._call(params, window, context), context

    def loss(self, params: Params, seam: Seam, window: Window, remat_block: int | None = None) -> tuple[Array, Seam]:
        """The total of `losses`."""
        losses, leaving = self.losses(params, seam, window, remat_block)
        return losses.total, leaving

    def losses(self, params: Params, seam: Seam, window: Window, remat_block: int | None = None) -> tuple[Losses, Seam]:
        """The window's summed losses. With `remat_block` they are the same, and activations are recomputed in blocks.

        A forward-only network then keeps nothing but a seam for each block. One that reads both ways cannot finish a
        block by itself, and also keeps each layer's outputs.
        """

        def add_loss(layer: Callable[[Tree], Array], carry: _Sum, part: tuple[Tree, Window]) -> tuple[_Sum, None]:
            losses, of_head = carry
            states, steps = part
            with self.in_precision():
                scores = layer(self._as_given(states))
            loss, of_head = self.head.loss(scores, self.labelled(steps), of_head)
            return (losses._replace(total=losses.total + loss), of_head), None

        def whole_block(carry: tuple[_Sum, Seam], part: Window) -> tuple[tuple[_Sum, Seam], None]:
            (losses, of_head), entering = carry
            ((layer, states), _, leaving), context = self.run_with_context(params, entering, part)
            so_far = (self._with_added(losses, context), of_head)
            return (add_loss(layer, so_far, (self._by_steps(states, part), part))[0], leaving), None

        zero = jnp.zeros((), jnp.result_type(*params.values()))
        losses = Losses(zero, (zero,) * (len(self.added_losses) + bool(self.added_losses)))
        of_head = jax.tree.map(lambda x: jnp.asarray(x, zero.dtype), seam.forward[len(self._lane_seam.forward) :])
        seam = self.without_head(seam)
        if seam.backward:
            ((layer, states), _, leaving), context = self.run_with_context(params, seam, window, remat_block)
            start = (self._with_added(losses, context), of_head)
            parts = (self._by_steps(states, window), window._replace(inputs=None))
            losses, of_head = in_blocks(functools.partial(add_loss, layer), start, parts, remat_block)[0]
        else:
            (losses, of_head), leaving = in_blocks(whole_block, ((losses, of_head), seam), window, remat_block)[0]
        return losses, leaving._replace(forward=leaving.forward + of_head)

    def _with_added(self, losses: Losses, context: Context) -> Losses:
        """The trainer divides by the number of targets, so this weight leaves each added loss about its mean."""
        if not self.added_losses:
            return losses
        arrays = (*(context.losses[name] for name in self.added_losses), context.real)
        sums = [self._weight_of_added * array.sum(dtype=losses.total.dtype) for array in arrays]
        return Losses(losses.total + sum(sums[:-1]), tuple(map(jnp.add, losses.added, sums)))

    def with_head(self, seam: Seam, lanes: int) -> Seam:
        """The seam that `loss` takes: the network's, with the carries by which the head begins an update."""
        return seam._replace(forward=seam.forward + self.head.fresh_carries(lanes))

    def without_head(self, seam: Seam) -> Seam:
        """The network's own part of a seam that `loss` takes or gives."""
        return seam._replace(forward=seam.forward[: len(self._lane_seam.forward)])

    def labelled(self, window: Window) -> Labelled:
        """What the head needs of a window, with a row for each position."""
        if self.stride.width == 1:
            return Labelled(window.targets, window.weights, window.starts)
        targets = unfolded(window.targets)
        if not self.head.target_of(self.sizes.classes).shape:
            targets = targets[..., 0].clip(0)
        return Labelled(targets, unfolded(window.weights), at_place(window.starts, 0, self.stride.length))

    def outputs(self, scores: Scores) -> Array:
        """The head's rows for these scores, such as log probabilities."""
        return self.head.outputs(scores.layer(scores.states))

    def rows_of_steps(self, values: Array, steps: int) -> Array:
        """Give `[step, lane, position * feature]`. A value for a whole step stands for each of its positions."""
        values = values.reshape(*values.shape[:2], -1)
        if self.stride.length == 1:
            return values
        return jnp.tile(values, self.stride.length) if len(values) == steps else folded(values, self.stride.length)

    def window_shapes(self, shape: Shape, *, training: bool, more: int = 0) -> Window:
        """The shapes of a window, with `more` columns of ids than the network reads."""

        def array(dtype: DTypeLike, *trailing: int) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((shape.window, shape.lanes, *trailing), dtype)

        if self.sizes.ids:
            columns = self.architecture.ngrams + self.sizes.spellings + self.sizes.beside_ids
            inputs = array(np.int32, self.stride.width * columns + more)
        else:
            inputs = array(np.float32, self.stride.width * self.sizes.features)
        if not training:
            return Window(inputs, array(bool), array(bool))
        target = self.head.target_of(self.sizes.classes)
        if self.stride.width == 1:
            labels = (array(target.dtype, *target.shape), array(np.float32))
        else:
            positions = self.stride.length
            labels = (array(target.dtype, positions, *(target.shape or (1,))), array(np.float32, positions))
        documents = array(np.uint32, *labels[1].shape[2:]) if self.reads_documents else ABSENT
        return Window(inputs, array(bool), array(bool), *labels, array(np.uint32), documents)

    def blank_seam(self, lanes: int) -> Seam:
        """Zeros, on the host. Any carries will do for a lane's outer edges, since those are flagged as resets."""
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self.seam_shapes(lanes))

    @functools.cached_property
    def digest(self) -> str:
        """A digest of what it computes, which changes with a user's code, and also with the version of JAX."""
        seam = self._lane_seam
        training = self.window_shapes(_SAMPLE, training=True)
        programs = [
            jax.make_jaxpr(self._random_weights)(np.uint32(0)),
            jax.make_jaxpr(self.loss)(self.shapes, self.with_head(seam, _SAMPLE.lanes), training),
            jax.make_jaxpr(self._inferred)(self.shapes, seam, self.window_shapes(_SAMPLE, training=False)),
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
        return (
            self.architecture,
            self.sizes,
            self.head,
            getattr(self.own, "func", self.own),
            code,
            self._weight_of_added,
        )

    def _inferred(self, params: Params, seam: Seam, window: Window) -> tuple[Array, Array]:
        result = self.run(params, seam, window)
        return self.outputs(result.scores), result.hidden_states

    def _call(self, params: Params, window: Window, context: Context) -> Pass:
        inputs = jnp.asarray(window.inputs)
        if self.stride.width > 1:
            rows = inputs.reshape(*inputs.shape[:2], self.stride.width, -1)
            inputs = rows if self._reads_rows else unfolded(rows)
        if width := self.sizes.beside_ids:
            floats = jax.lax.bitcast_convert_type(inputs[..., -width:].astype(np.int32), np.float32)
            context.features = floats.astype(jnp.result_type(*params.values()))
            inputs = inputs[..., :-width]
        with self.in_precision():
            result = self.bind(params)(inputs, context)
        if isinstance(result, Scores):
            return Pass(result, jax.tree.leaves(result.states)[0], context.leaving)
        hidden_states = context.calls[-1].outputs if context.calls else result
        return Pass(Scores(lambda scores: scores, result), hidden_states, context.leaving)

    def _by_steps(self, states: Tree, window: Window) -> Tree:
        """States as `[step, row, ...]`, so that blocks of steps can be cut from those of steps and positions alike."""
        if self.stride.length == 1:
            return states
        return jax.tree.map(lambda x: x.reshape(len(window.starts), -1, *x.shape[1:]), states)

    def _as_given(self, states: Tree) -> Tree:
        """Undo `_by_steps`."""
        return states if self.stride.length == 1 else jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), states)

    def _survey(self, params: Params, window: Window) -> Seam:
        """Note what one traced call shows of the network, and give its seam."""
        stride = self.stride.length
        context = Context(window, None, stride=stride)
        (layer, states), hidden_states, leaving = self._call(params, window, context)
        expected = (_SAMPLE.window * stride, _SAMPLE.lanes, self.sizes.classes)
        if (found := getattr(layer(states), "shape", "no array")) != expected:
            raise LongRNNError(
                f"For inputs of {expected[0]} positions in {expected[1]} lanes, the network gave {found}. It must give "
                f"the scores [position, lane, sizes.classes], here {expected}."
            )
        self.hidden_width = int(np.prod(hidden_states.shape[2:]))
        kinds = [type(call.layer) for call in context.calls if not isinstance(call.layer, Layer)]
        self.runs_in_blocks = bool(leaving.forward) and all(stands_for_call(kind, "record") for kind in kinds)
        """Whether it can give its carries after each block of a window."""
        self.is_repairable = self.runs_in_blocks and len(kinds) == len(context.calls)
        """Whether it can tag one document as many lanes, from guessed seams. A `Layer` may never forget a guess."""
        profile = profile_of(context.calls, self.shapes, self.sizes, window.inputs.shape[2])
        if stride > 1 or self._reads_rows:
            profile = with_stride(profile, stride, states, _SAMPLE, self.stride.width)
        workload = profile.workload._replace(path_positions=stride * len(self.head.fresh_carries(1)))
        self.costs = Costs(profile._replace(workload=workload, loss_floats=stride * self.head.floats), self.backend)
        return leaving

    def _survey_training(self, params: Params, window: Window) -> None:
        """Note what the network does only in training."""
        context = self.run_with_context(params, None, window)[1]
        self.reads_documents = context.reads_documents
        self.added_losses = tuple(context.losses)

    def _seam_shapes(self, lanes: int) -> Seam:
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct((lanes, *x.shape[1:]), x.dtype), self._lane_seam)
