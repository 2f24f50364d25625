"""A translator as plain JAX sees it, and formulas for its memory and time."""

import functools
import itertools
from collections.abc import Hashable
from typing import Self

import jax
import numpy as np

from longrnn.config import Architecture, Dtype, Kernel
from longrnn.kernels.backend import Workload
from longrnn.kernels.portable import Backend
from longrnn.nn.context import Sizes
from longrnn.runtime.costs import remat_block
from longrnn.runtime.network import sizes_of
from longrnn.runtime.structure import Params, Structure
from longrnn.storage.model_folder import Stored
from longrnn.text.seq2seq.buckets import Bucket, Pairs
from longrnn.text.seq2seq.translator import Translator


class PairNetwork(Structure[Translator]):
    """A translator without its weights."""

    def __init__(
        self, architecture: Architecture, sizes: Sizes, kernel: Kernel = "auto", dtype: Dtype = "float32"
    ) -> None:
        self.architecture = architecture
        self.sizes = sizes
        super().__init__(functools.partial(Translator, architecture, sizes), kernel, dtype)
        self.costs = PairCosts(architecture, sizes, self.shapes, self.backend)

    @classmethod
    def of_stored(cls, stored: Stored, kernel: Kernel = "auto") -> Self:
        """Build the network that a stored model describes."""
        return cls(stored.architecture, sizes_of(stored.encoder, stored.scheme), kernel)

    def _identity(self) -> Hashable:
        return self.architecture, self.sizes

    def pair_shapes(self, shape: Bucket, *, training: bool) -> Pairs:
        """The shapes of a batch of pairs."""
        source, target = ((length, shape.lanes) for length in shape[1:])
        arrays = [(source, np.int32), (source, bool), (target, np.float32), (target, np.int32)]
        arrays += [(source, np.uint32), (target, np.uint32)] * training
        return Pairs(*itertools.starmap(jax.ShapeDtypeStruct, arrays))


class PairCosts:
    """The memory and time of a translator on one device."""

    remat_slowdown = 1.35
    """Whole layers are recomputed, so their directions stay together on any back end."""

    def __init__(self, architecture: Architecture, sizes: Sizes, shapes: Params, backend: Backend) -> None:
        def weights(*prefixes: str) -> int:
            return sum(array.size for name, array in shapes.items() if name.startswith(prefixes))

        a = self._architecture = architecture
        head = sizes.classes * (a.embed_size if a.tie_embeddings else a.hidden_size)
        self._classes = sizes.classes
        self._all = weights("")
        self._source_weights = weights("encoder", "keys")
        self._target_weights = weights("decoder") + head
        self._least = 2 * self._all + head
        """With few lanes it is the weights that count: laid out, as a gradient, and the head's packed."""
        self._kernel = backend.costs(Workload(a.hidden_size, a.layers, 1, 2 * self._target_weights))

    def seconds(self, shape: Bucket, matrix_rate: float) -> float:
        """Training's time for one batch, roughly. Each step waits for its weights as if it had more lanes."""
        flops = 8 * (shape.source * self._source_weights + shape.target * self._target_weights)
        return (
            (shape.lanes + max(2, self._kernel.training_idle_lanes))
            * flops
            / (0.7 * matrix_rate * self._kernel.efficiency)
        )

    def training_bytes(self, shape: Bucket, *, remat: bool) -> int:
        a = self._architecture
        kept = self._kernel.kept_floats + self._kernel.passing_floats // 3
        layer = shape.source * a.hidden_size * (kept * (1 + a.bidirectional) + 4)
        layer += shape.target * (a.hidden_size * (kept + 7) + 3 * shape.source)
        outputs = (shape.source + shape.target) * a.hidden_size * (a.layers + 3)
        logits = 3 * self._classes * (remat_block(shape.target) if remat else shape.target)
        activations = shape.lanes * (layer * (1 if remat else a.layers) + outputs + logits)
        return 4 * max(self._all + activations, self._least + activations // 8)
