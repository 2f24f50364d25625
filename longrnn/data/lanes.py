"""Training batches whose lanes continue from one step to the next."""

import functools
from typing import Any, Literal

import numpy as np

from longrnn.config import Batches, Config
from longrnn.data import regression as numbers
from longrnn.data.corpus import Corpus, encode
from longrnn.data.dataset import Dataset
from longrnn.data.encoders import fit_encoder
from longrnn.data.encoders.base import Encoder, InputNoise
from longrnn.data.encoders.targets import Targets
from longrnn.data.order import Order
from longrnn.data.packing import spread
from longrnn.data.read import read_inputs, read_labelled
from longrnn.data.shards import Runs
from longrnn.data.stride import Stride
from longrnn.data.windows import Batch, LaneLayout, Noise, ReadAhead
from longrnn.errors import LongRNNError
from longrnn.files.sources import Sources, holds_no
from longrnn.system.hashing import mix

_LEAST_AHEAD = 1 << 15
_MOST_AHEAD = 1 << 18
_AHEAD_IN_A_LANE = 1 << 10
"""Positions that are read at once. Each lane is a read of its own, so many lanes need more."""
_STEPS_FOR_SHIFTING = 64
"""Shorter documents are not shifted, since the padding would make them unlike those in use."""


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
        data: Sources,
        *,
        batch_size: int = 32,
        bptt: int | Literal["full"] | None = None,
        batch_tokens: int | None = None,
        piece_length: int | None = None,
        ngrams: int = 1,
        seed: int = 0,
        regression: bool = False,
        **settings: object,
    ) -> None:
        batches = {"batch_size": batch_size, "bptt": bptt, "batch_tokens": batch_tokens, "piece_length": piece_length}
        settings = {"jitter": 0 if regression else "drift"} | settings
        config = Config.of(batches | {"ngrams": ngrams, "seed": seed, "valid_fraction": 0} | settings)
        self._reading = config.reading
        self._regression = regression
        if regression:
            measured = numbers.read(data, config.reading)
            encoder, noise = fit_encoder(measured.inputs, config, None)
            targets = Targets([], np.zeros(0), np.ones(0), False)
            dataset: Dataset[Encoder, Any] = Dataset(encoder, noise, targets, measured.corpus(encoder), None, {}, [])
        else:
            dataset = Dataset.prepare(read_labelled(data, config.reading), None, config)
        if dataset.encoder.side:
            raise LongRNNError("Lanes does not serve features beside a text. Give your network to longrnn.train.")
        self._data = dataset
        self._noise = dataset.encoder.noise(dataset.noise)
        self._order = Order(dataset.train.offsets, config.batches, config.optimiser.seed)
        self._layout = functools.lru_cache(1)(self._lay_out)
        self.alphabet: list[str | None] = dataset.encoder.spec.symbols
        """The character of each id. Id 0, None, stands for unknown characters."""
        self.id_count: int = dataset.encoder.spec.id_count
        """The rows that an embedding needs, n-grams included."""
        self.feature_count: int = dataset.encoder.spec.feature_count
        """The width of the inputs, if they are numbers and not ids."""
        self.classes: list[str] = dataset.scheme.classes
        """The name of each class, by its number in `Window.targets`."""
        self.steps_per_epoch: int = self._order.steps_per_epoch
        """Approximate with `batch_tokens`, or for a very large corpus. `epoch` is exact."""

    def epoch(self, step: int) -> int:
        """How many epochs are complete when `step` begins."""
        return self._order.epoch(step)

    def batch(self, step: int) -> Batch:
        """Give the batch of an update, which depends on nothing but the seed and `step`."""
        if step < 0:
            raise LongRNNError(f"The step is {step}. Steps count from 0.")
        order = self._order
        bptt = order.batches.bptt
        lanes = order.batches.batch_size
        noise = Noise(mix(order.seed, step), step, self._noise)
        if not isinstance(bptt, int):
            return Batch.of(self._data.train, spread(*order.documents(step), lanes), noise)
        number, index = order.locate(step)
        layout, ahead = self._layout(number, bptt)
        return Batch(self._data.train, layout, index * bptt, (index + 1) * bptt, range(lanes), noise, ahead)

    def _lay_out(self, number: int, bptt: int) -> tuple[LaneLayout, ReadAhead | None]:
        corpus = self._data.train
        layout = self._order.layout(number)
        positions = min(max(_LEAST_AHEAD, layout.lanes * _AHEAD_IN_A_LANE), _MOST_AHEAD)
        batches = min(layout.length // bptt, positions // (layout.lanes * bptt * max(1, corpus.inputs.shape[0] // 8)))
        return layout, ReadAhead(corpus, layout, batches * bptt) if batches > 1 else None

    def encode(self, data: Sources, *, lanes: int = 1, labelled: bool = True) -> Batch:
        """Encode other documents as one batch, with these ids, scales and classes, and no noise: to score or predict.

        `Batch.positions` counts along the documents as given, which with one lane is simply their order.
        """
        encoder = self._data.encoder
        scheme = self._data.scheme
        reading = self._reading.over({"feature_columns": encoder.spec.feature_names})
        if labelled and self._regression:
            corpus = numbers.read(data, reading).corpus(encoder)
        else:
            raw = read_labelled(data, reading, scheme.scheme.name) if labelled else read_inputs(data, reading)
            corpus = (
                numbers.encode_inputs(raw, encoder)
                if self._regression
                else encode(raw, encoder, scheme, labelled=labelled)
            )
        if not corpus.positions:
            raise holds_no("positions")
        edges = np.unique(corpus.offsets.read())
        starts = edges[:-1]
        lengths = np.diff(edges)
        if Batches(batch_size=lanes).batch_size == 1:
            return Batch.of(corpus, LaneLayout(1, corpus.positions, starts, starts, lengths))
        return Batch.of(corpus, spread(starts, lengths, lanes))


class TrainingLanes(Order):
    """The trainer's lanes, which give their batches as runs, for a device to gather.

    Their rows are steps of a stride, as `batches` counts them. Each round shifts the steps of long documents by a few
    positions, so that the network meets every label at every place within a step.
    """

    def __init__(self, corpus: Corpus, noise: InputNoise, stride: Stride, batches: Batches, seed: int) -> None:
        self.corpus = corpus
        self.noise = noise
        self._stride = stride
        long = corpus.positions >= _STEPS_FOR_SHIFTING * stride.length * corpus.documents
        self._shifts = stride.length if long else 1
        offsets = stride.step_offsets(corpus.offsets, self._shifts - 1) if stride.width > 1 else corpus.offsets
        super().__init__(offsets, batches, seed)
        self.usual_length = float(self.round(0).lengths.mean())
        """That of a piece."""

    def runs(self, number: int, layout: LaneLayout, lanes: range, start: int, stop: int) -> Runs:
        """Give the runs of the corpus within the steps `[start, stop)` of a layout of the round `number`."""
        runs = layout.runs(start, stop, lanes)
        runs = runs._replace(pieces=mix(self.seed, number, 3, runs.pieces).astype(np.uint32))
        if self._stride.width == 1:
            return runs
        return self._stride.located(runs, self.corpus.offsets, self.offsets, self.shift(number))

    def shift(self, number: int) -> int:
        """Give the positions by which a round's steps begin before their documents."""
        return mix(self.seed, number, 2).item() % self._shifts
