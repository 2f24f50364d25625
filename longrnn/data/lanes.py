"""Training batches whose lanes continue from one step to the next."""

from typing import Any, Literal

import numpy as np

from longrnn.config import Batches, Config
from longrnn.data import regression as numbers
from longrnn.data.corpus import encode
from longrnn.data.dataset import Dataset, fit_encoder
from longrnn.data.order import Order
from longrnn.data.packing import spread
from longrnn.data.read import spool_inputs, spool_labelled
from longrnn.data.windows import Batch, LaneLayout, Noise, ReadAhead
from longrnn.encoders.alphabet import Alphabet
from longrnn.errors import LongRNNError
from longrnn.formats.sources import Sources, holds_no
from longrnn.labels.scheme import Rows

_LEAST_AHEAD = 1 << 15
_MOST_AHEAD = 1 << 18
_AHEAD_IN_A_LANE = 1 << 10
"""Positions that are read at once. Each lane is a read of its own, so many lanes need more."""


class Lanes:
    """Labelled documents, encoded on disk and served as batches. `batch(step)` is a pure function of seed and step.

    Documents are shuffled and packed end to end. Lane i of one batch continues lane i of the batch before, and flags
    mark where to reset each direction's carry. Every position comes exactly once an epoch. With `bptt="full"` a batch
    is whole documents, and nothing continues. The settings mean what they mean for `longrnn.train`, and
    those of how files are read, such as `label_column`, may be given too.

    With `regression`, each `Document`'s `target` is numbers, `[position]` or `[position, target]`, with NaN where there
    is none. They are served as they are, and the features are not jittered unless `jitter` is given.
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
        regression: bool = False,
        **settings: Any,
    ) -> None:
        batches = {"batch_size": batch_size, "bptt": bptt, "batch_tokens": batch_tokens, "piece_length": piece_length}
        settings = {"jitter": 0} | settings if regression else settings
        config = Config.of(batches | {"ngrams": ngrams, "seed": seed, "valid_fraction": 0} | settings)
        self._batches, self._seed = config.batches, config.optimiser.seed
        self._reading, self._regression = config.reading, regression
        if regression and not isinstance(data, Dataset):
            spool, targets = numbers.read(data, config.reading)
            encoder, noise = fit_encoder(spool, config, None)
            data = Dataset(encoder, noise, Rows(()), numbers.corpus_of(spool, targets, encoder), None, {}, [])
        if not isinstance(data, Dataset):
            data = Dataset.prepare(spool_labelled(data, config.reading), None, config)
        self._data, self._alphabet = data, data.encoder if isinstance(data.encoder, Alphabet) else None
        self._order = Order(data.train, self._batches, self._seed)
        self._tile: tuple[int, LaneLayout, ReadAhead | None] | None = None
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
            tile = LaneLayout(lanes, steps * bptt, np.cumsum(lengths) - lengths, starts, lengths)
            positions = min(max(_LEAST_AHEAD, lanes * _AHEAD_IN_A_LANE), _MOST_AHEAD)
            batches = min(steps, positions // (lanes * bptt * max(1, self.feature_count // 8)))
            self._tile = number, tile, ReadAhead(self._data.train, tile, batches * bptt) if batches > 1 else None
        _, tile, ahead = self._tile
        return Batch(self._data.train, tile, index * bptt, (index + 1) * bptt, range(lanes), self._noise(step), ahead)

    def encode(self, data: Sources, *, lanes: int = 1, labelled: bool = True) -> Batch:
        """Other documents as one batch, with these ids, scales and classes, and no noise: for scoring or predicting.

        `Batch.positions` counts along the documents as given, which with one lane is simply their order.
        """
        encoder, scheme = self._data.encoder, self._data.scheme
        reading = self._reading.over({"feature_columns": getattr(encoder, "names", None)})
        if labelled and self._regression:
            corpus = numbers.corpus_of(*numbers.read(data, reading), encoder)
        else:
            spool = spool_labelled(data, reading, scheme.name) if labelled else spool_inputs(data, reading)
            corpus = encode(spool, encoder, scheme, labelled=labelled)
        if not corpus.positions:
            raise holds_no("positions")
        edges = np.unique(corpus.offsets.read())
        starts, lengths = edges[:-1], np.diff(edges)
        if Batches(batch_size=lanes).batch_size == 1:
            return Batch.of(corpus, LaneLayout(1, corpus.positions, starts, starts, lengths))
        return Batch.of(corpus, spread(starts, lengths, lanes))

    def _documents(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        number, index = self._order.locate(step)
        starts, lengths, _, edges = self._order.round(number)
        assert edges is not None
        return starts[edges[index] : edges[index + 1]], lengths[edges[index] : edges[index + 1]]

    def _noise(self, step: int) -> Noise:
        return Noise(self._seed, step, self._data.noise, self._alphabet.unknown_ids if self._alphabet else None)
