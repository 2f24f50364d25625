"""Training batches whose lanes continue from one step to the next."""

from typing import Any, Literal

import numpy as np

from longrnn.config import Config
from longrnn.data.alphabet import Alphabet
from longrnn.data.dataset import Dataset
from longrnn.data.order import Order
from longrnn.data.packing import spread
from longrnn.data.spooling import spool_labelled
from longrnn.data.tiles import Batch, Noise, ReadAhead, Tile
from longrnn.errors import LongRNNError
from longrnn.formats.sources import Sources

_READ_AHEAD = 1 << 15


class Lanes:
    """Labelled documents, encoded on disk and served as batches. `batch(step)` is a pure function of seed and step.

    Documents are shuffled and packed end to end. Lane i of one batch continues lane i of the batch before, and flags
    mark where to reset each direction's carry. Every position comes exactly once an epoch. With `bptt="full"` a batch
    is whole documents, and nothing continues. The settings mean what they mean for `longrnn.train`, and
    those of how files are read, such as `label_column`, may be given too.
    """

    def __init__(
        self,
        data: Sources | Dataset[Any, Any],
        *,
        batch_size: int = 32,
        bptt: int | Literal["full"] | None = None,
        batch_tokens: int | None = None,
        piece_length: int | None = None,
        ngrams: int = 1,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        batches = {"batch_size": batch_size, "bptt": bptt, "batch_tokens": batch_tokens, "piece_length": piece_length}
        config = Config.of(batches | {"ngrams": ngrams, "seed": seed, "valid_fraction": 0} | settings)
        self._batches, self._seed = config.batches, config.optimiser.seed
        if not isinstance(data, Dataset):
            data = Dataset.prepare(spool_labelled(data, config.reading), None, config)
        self._data, self._alphabet = data, data.encoder if isinstance(data.encoder, Alphabet) else None
        self._order = Order(data.train, self._batches, self._seed)
        self._tile: tuple[int, Tile, ReadAhead | None] | None = None
        self.alphabet: list[str | None] = self._alphabet.symbols if self._alphabet else []
        """The character of each id. Id 0, None, stands for unknown characters."""
        self.id_count: int = self._alphabet.size if self._alphabet else 0
        """The rows that an embedding needs, n-grams included."""
        self.feature_count: int = 0 if self._alphabet else data.encoder.width
        """The width of the inputs, if they are numbers and not ids."""
        self.classes: list[str] = data.scheme.classes
        """The name of each target."""
        self.steps_per_epoch: int = self._order.round(0).steps * self._order.rounds_per_epoch
        """Approximate with `batch_tokens`, or for a very large corpus. `epoch` is exact."""

    def epoch(self, step: int) -> int:
        """How many epochs are complete when `step` begins."""
        return self._order.locate(step)[0] // self._order.rounds_per_epoch

    def batch(self, step: int) -> Batch:
        if step < 0:
            raise LongRNNError(f"The step is {step}. Steps count from 0.")
        bptt, lanes = self._batches.bptt, self._batches.batch_size
        if not isinstance(bptt, int):
            return Batch.of(self._data.train, spread(*self._documents(step), lanes), self._noise(step))
        number, index = self._order.locate(step)
        if self._tile is None or self._tile[0] != number:
            starts, lengths, steps, _ = self._order.round(number)
            tile = Tile(lanes, steps * bptt, np.cumsum(lengths) - lengths, starts, lengths)
            batches = min(steps, _READ_AHEAD // (lanes * bptt * max(1, self.feature_count // 8)))
            self._tile = number, tile, ReadAhead(self._data.train, tile, batches * bptt) if batches > 1 else None
        _, tile, ahead = self._tile
        return Batch(self._data.train, tile, index * bptt, (index + 1) * bptt, range(lanes), self._noise(step), ahead)

    def _documents(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        number, index = self._order.locate(step)
        starts, lengths, _, edges = self._order.round(number)
        assert edges is not None
        return starts[edges[index] : edges[index + 1]], lengths[edges[index] : edges[index + 1]]

    def _noise(self, step: int) -> Noise:
        return Noise(self._seed, step, self._data.noise, self._alphabet.unknown_ids if self._alphabet else None)
