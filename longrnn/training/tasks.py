"""Tagging, language modelling and sequence to sequence, as tasks of the one loop."""

import functools
from typing import Any

from longrnn.config import Config
from longrnn.data import language, pairs
from longrnn.data.buckets import Buckets, PairReader
from longrnn.data.corpus import Corpus
from longrnn.data.dataset import Dataset
from longrnn.data.lanes import Lanes
from longrnn.device import tree_bytes
from longrnn.inference.decoder import Decoder
from longrnn.inference.engine import Engine, Gives
from longrnn.inference.likelihood import likelihood_of
from longrnn.inference.pair_engine import PairEngine
from longrnn.inference.pair_scores import compare, require_sacrebleu
from longrnn.inference.stretches import Stretches
from longrnn.nn.network import Network, PairNetwork, Params, sizes_of
from longrnn.sizes import MIB
from longrnn.training.pair_steps import PairSplits, PairSteps
from longrnn.training.splits import Splits
from longrnn.training.steps import Place, Split, Steps, Truncated, WholeDocuments
from longrnn.training.task import Splitter, Task


class _Windowed(Task):
    """An output for each position, so documents of any length go through in windows."""

    network: Network
    lanes: Lanes
    gives: Gives

    def __init__(self, config: Config, data: Dataset[Any, Any], place: Place) -> None:
        super().__init__(config, data, place)
        sizes = sizes_of(data.encoder, data.scheme)
        self.network = Network(config.model, sizes, config.machine.kernel, config.machine.dtype)
        self.lanes = Lanes(data, seed=config.optimiser.seed, **config.flat("batches"))
        self._longest = data.counts["train"].lengths["max"]
        self.engine = Engine(Network(config.model, sizes, config.machine.kernel), place.devices, self.gives)

    @property
    def carry_bytes(self) -> int:
        batches = self.config.batches
        seam = self.network.seam_shapes(batches.batch_size)
        return 0 if batches.bptt == "full" else tree_bytes(seam) * (batches.lookahead + 2)

    @property
    def uneven(self) -> bool:
        return self.config.batches.bptt == "full" and self._longest > 2000

    def splits(self) -> Splitter:
        return Splits(self.network.costs, self.config, self.lanes, self._longest, self.place)

    def plan_validation(self, room: int) -> int:
        self._schedule = self.engine.schedule(self._valid, room, self.config.machine.window)
        return self._schedule.bytes

    @functools.cached_property
    def _valid(self) -> Corpus:
        assert self.data.valid is not None
        return language.with_targets_as_inputs(self.data.valid) if self.gives == "likelihoods" else self.data.valid

    def _steps(self, split: Split) -> Steps:
        if self.config.batches.bptt == "full":
            return WholeDocuments(self.network, self.lanes, split, self.place, self._longest)
        return Truncated(self.network, self.lanes, split, self.place, self.config)


class Tagging(_Windowed):
    gives = "log_probabilities"

    @functools.cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.data.scheme)

    def _scores(self, params: Params) -> dict[str, Any]:
        worst = Stretches(self._valid, self.data.encoder, self.data.scheme)
        scores = self._decoder.scores(self.engine.run(params, self._valid, self._schedule), self._valid, worst)
        headline = {name: scores[name] for name in ("loss", "accuracy", "precision", "recall", "f1", "macro_f1")}
        return headline | {"details": scores | {"stretches": worst.result()}}


class Modelling(_Windowed):
    gives = "likelihoods"

    def _scores(self, params: Params) -> dict[str, Any]:
        scores = likelihood_of(group.outputs for group in self.engine.run(params, self._valid, self._schedule))
        return {name: scores[name] for name in ("loss", "accuracy", "bits_per_position", "perplexity")}


class Translating(Task):
    network: PairNetwork
    lanes: Buckets

    def __init__(self, config: Config, data: Dataset[Any, Any], place: Place) -> None:
        super().__init__(config, data, place)
        sizes, self.growth = sizes_of(data.encoder, data.scheme), pairs.growth(data.train)
        self.network = PairNetwork(config.model, sizes, config.machine.kernel, config.machine.dtype)
        self.lanes = Buckets(data.train, data.noise, config.batches, config.optimiser.seed)
        self._engine = PairEngine(PairNetwork(config.model, sizes, config.machine.kernel), place.devices, self.growth)
        if config.stopping.metric == "chrf":
            require_sacrebleu()

    @property
    def code_bytes(self) -> int:
        layers = self.config.model.layers
        return (64 + 16 * layers + len(self.lanes.shapes) * (16 + 4 * layers)) * MIB

    def splits(self) -> Splitter:
        return PairSplits(self.network, self.lanes, self.config, self.place)

    def plan_validation(self, room: int) -> int:
        """Translations cost far more than the loss, so they are made only for a metric that needs them, greedily."""
        assert self.data.valid is not None
        self._reader, beams = PairReader(self.data.valid), 1 + (self.config.stopping.metric in ("exact_match", "chrf"))
        self._batchings = [self._engine.batching(self._reader, beam, room) for beam in range(beams)]
        return max(batching.bytes for batching in self._batchings)

    def _steps(self, split: Split) -> Steps:
        return PairSteps(self.network, self.lanes, split, self.place)

    def _scores(self, params: Params) -> dict[str, Any]:
        assert self.data.valid is not None
        likely, target = self._engine.likelihood(params, self._reader, self._batchings[0]), self.data.scheme
        scores = {name: likely[name] for name in ("loss", "accuracy")}
        for batching in self._batchings[1:]:
            references = ("".join(target.spell(self._reader.target(n))) for n in range(self.data.valid.documents))
            found = self._engine.translations(params, self._reader, batching, target)
            scores |= compare(found, references, chrf=self.config.stopping.metric == "chrf")
        return scores


TASKS: dict[str, type[Task]] = {"tag": Tagging, "lm": Modelling, "seq2seq": Translating}
