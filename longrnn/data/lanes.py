"""Training batches whose lanes continue from one step to the next."""

import dataclasses
from typing import Any, Literal, NamedTuple

import numpy as np

from longrnn.config import Batches, Config
from longrnn.data import regression as numbers
from longrnn.data.corpus import Corpus, encode
from longrnn.data.dataset import Dataset
from longrnn.data.encoders import fit_encoder
from longrnn.data.encoders.base import Encoder, InputNoise, NoNoise
from longrnn.data.encoders.targets import Targets
from longrnn.data.order import Order
from longrnn.data.packing import Shape, spread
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


class _LaidOut(NamedTuple):
    """The pieces of one round, in lanes."""

    round: int
    corpus: Corpus
    layout: LaneLayout
    ahead: ReadAhead | None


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
        data: Sources | Dataset[Encoder, Any],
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
        self._batches = config.batches
        self._seed = config.optimiser.seed
        self._reading = config.reading
        self._regression = regression
        if regression and not isinstance(data, Dataset):
            measured = numbers.read(data, config.reading)
            encoder, noise = fit_encoder(measured.inputs, config, None)
            data = Dataset(
                encoder, noise, Targets([], np.zeros(0), np.ones(0), False), measured.corpus(encoder), None, {}, []
            )
        if not isinstance(data, Dataset):
            data = Dataset.prepare(read_labelled(data, config.reading), None, config)
        self._data = data
        self._input_noise: InputNoise = data.encoder.noise(data.noise)
        self._order = Order(data.train, self._batches, self._seed)
        self._laid_out: _LaidOut | None = None
        self.alphabet: list[str | None] = data.encoder.spec.symbols
        """The character of each id. Id 0, None, stands for unknown characters."""
        self.id_count: int = data.encoder.spec.id_count
        """The rows that an embedding needs, n-grams included."""
        self.feature_count: int = data.encoder.spec.feature_count
        """The width of the inputs, if they are numbers and not ids."""
        self.classes: list[str] = data.scheme.classes
        """The name of each target."""
        self.steps_per_epoch: int = self._order.round(0).steps * self._order.rounds_per_epoch
        """Approximate with `batch_tokens`, or for a very large corpus. `epoch` is exact."""

    def epoch(self, step: int) -> int:
        """How many epochs are complete when `step` begins."""
        return self._order.locate(step)[0] // self._order.rounds_per_epoch

    def batch(self, step: int) -> Batch:
        """Give the batch of an update, which depends on nothing but the seed and `step`."""
        if step < 0:
            raise LongRNNError(f"The step is {step}. Steps count from 0.")
        bptt = self._batches.bptt
        lanes = self._batches.batch_size
        number, index = self._order.locate(step)
        if not isinstance(bptt, int):
            return Batch.of(self._corpus(number), spread(*self._documents(step), lanes), self._noise(step))
        if self._laid_out is None or self._laid_out.round != number:
            self._laid_out = self._lay_out(number, bptt)
        _, corpus, layout, ahead = self._laid_out
        return Batch(corpus, layout, index * bptt, (index + 1) * bptt, range(lanes), self._noise(step), ahead)

    def _lay_out(self, number: int, bptt: int) -> _LaidOut:
        lanes = self._batches.batch_size
        layout = self._layout(number, bptt)
        positions = min(max(_LEAST_AHEAD, lanes * _AHEAD_IN_A_LANE), _MOST_AHEAD)
        corpus = self._corpus(number)
        batches = min(layout.length // bptt, positions // (lanes * bptt * max(1, corpus.inputs.shape[0] // 8)))
        return _LaidOut(number, corpus, layout, ReadAhead(corpus, layout, batches * bptt) if batches > 1 else None)

    def _layout(self, number: int, bptt: int) -> LaneLayout:
        starts, lengths, steps, _ = self._order.round(number)
        return LaneLayout(self._batches.batch_size, steps * bptt, lengths.cumsum() - lengths, starts, lengths)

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

    def _corpus(self, number: int) -> Corpus:
        """The training data as one round reads it."""
        return self._data.train

    def _documents(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        number, index = self._order.locate(step)
        starts, lengths, _, edges = self._order.round(number)
        assert edges is not None
        return starts[edges[index] : edges[index + 1]], lengths[edges[index] : edges[index + 1]]

    def _noise(self, step: int) -> Noise:
        return Noise(mix(self._seed, step), step, self._input_noise)


def filled(lanes: Lanes) -> Shape:
    """Give the lanes, and the positions of each, beyond which every batch of a `bptt` has only padding."""
    return lanes._order.filled()


class TrainingLanes(Lanes):
    """The trainer's lanes, which also give their batches as runs, for a device to gather.

    Their rows are steps of a stride, as `batches` counts them. Each round shifts the steps of long documents by a few
    positions, so that the network meets every label at every place within a step.
    """

    def __init__(self, data: Dataset[Encoder, Any], stride: Stride, seed: int, batches: dict[str, Any]) -> None:
        self._positions = data.train
        self._stride = stride
        long = data.train.positions >= _STEPS_FOR_SHIFTING * stride.length * data.train.documents
        self._shifts = stride.length if long else 1
        self._offsets = data.train.offsets
        if stride.width > 1:
            self._offsets = stride.step_offsets(data.train.offsets, self._shifts - 1)
        super().__init__(dataclasses.replace(data, train=stride.view(data.train, self._offsets)), seed=seed, **batches)
        assert data.train.targets is not None
        self.columns = (data.train.inputs, data.train.targets)
        """The inputs and the targets, with a row for each position."""
        self.seed = seed
        self.order = self._order
        self.input_noise = self._input_noise if data.noise.any() else NoNoise()
        """The noise of positions."""
        self._input_noise = stride.noise(self.input_noise)
        lengths = self._order.round(0).lengths
        self.piece_length = float(lengths.mean())
        """The usual length of a piece."""

    def layout(self, number: int) -> LaneLayout:
        """Give the pieces of one round of truncated training, in lanes."""
        assert isinstance(self._batches.bptt, int)
        return self._layout(number, self._batches.bptt)

    def documents(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the starts and the lengths of an update's whole documents."""
        return self._documents(step)

    def runs(self, number: int, layout: LaneLayout, lanes: range, start: int, stop: int) -> Runs:
        """Give the runs of `columns` within the positions `[start, stop)` of a layout of the round `number`."""
        runs = layout.runs(start, stop, lanes)
        if self._stride.width == 1:
            return runs
        return self._stride.located(runs, self._positions.offsets, self._offsets, self._shift(number))

    def _corpus(self, number: int) -> Corpus:
        return self._stride.view(self._positions, self._offsets, self._shift(number))

    def _shift(self, number: int) -> int:
        return mix(self._seed, number, 2).item() % self._shifts
