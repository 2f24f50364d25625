"""Tagging, language modelling and sequence to sequence, as tasks of the one loop."""

import functools
from typing import Any

from longrnn.config import Config
from longrnn.data.corpus import Corpus
from longrnn.data.dataset import Dataset
from longrnn.data.lanes import Lanes
from longrnn.data.shares import Share
from longrnn.runtime.budget import tree_bytes
from longrnn.runtime.engine import Engine, Gives
from longrnn.runtime.likelihood import joint_likelihood, likelihood_of
from longrnn.runtime.network import Network, PairNetwork, Params, sizes_of
from longrnn.system.units import MIB
from longrnn.tasks.lm import language
from longrnn.tasks.seq2seq import pairs
from longrnn.tasks.seq2seq.buckets import Buckets, PairReader
from longrnn.tasks.seq2seq.engine import PairEngine
from longrnn.tasks.seq2seq.scores import compare, require_sacrebleu
from longrnn.tasks.seq2seq.updates import PairSteps, PairUpdateShapes
from longrnn.tasks.tag.decoder import Decoder
from longrnn.tasks.tag.scores import Scorer
from longrnn.tasks.tag.worst_errors import WorstErrors, worst_of
from longrnn.training.learner import Learner, ShapeChooser, Tally
from longrnn.training.update_shapes import UpdateShapes
from longrnn.training.updates import Place, Steps, Truncated, UpdateShape, WholeDocuments


class _Windowed(Learner):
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

    def splits(self) -> ShapeChooser:
        return UpdateShapes(self.network.costs, self.config, self.lanes, self._longest, self.place)

    def _plan_validation(self, share: Share, room: int) -> int:
        self._schedule = self.engine.schedule(self._valid, room, self.config.machine.window)
        return self._schedule.bytes

    @functools.cached_property
    def _valid(self) -> Corpus:
        assert self._share is not None
        corpus = self._share.corpus
        return language.with_targets_as_inputs(corpus) if self.gives == "likelihoods" else corpus

    def _steps(self, split: UpdateShape) -> Steps:
        if self.config.batches.bptt == "full":
            return WholeDocuments(self.network, self.lanes, split, self.place, self._longest)
        return Truncated(self.network, self.lanes, split, self.place, self.config)


class Tagging(_Windowed):
    gives = "log_probabilities"

    @functools.cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.data.scheme)

    def _tally(self, share: Share, params: Params) -> Tally:
        worst = WorstErrors(self._valid, self.data.encoder, self.data.scheme)
        scorer = self._decoder.score(self.engine.run(params, self._valid, self._schedule), self._valid, worst)
        return {"counts": scorer.counts(), "stretches": worst.ranked(share.original)}

    def _scores(self, tallies: list[Tally]) -> dict[str, Any]:
        assert self.data.valid is not None
        scorer = Scorer(self.data.valid, self.data.scheme)
        for tally in tallies:
            scorer.add_counts(tally["counts"])
        scores = scorer.result()
        headline = {name: scores[name] for name in ("loss", "accuracy", "precision", "recall", "f1", "macro_f1")}
        return headline | {"details": scores | {"stretches": worst_of(tally["stretches"] for tally in tallies)}}


class Modelling(_Windowed):
    gives = "likelihoods"

    def _tally(self, share: Share, params: Params) -> Tally:
        return likelihood_of(group.outputs for group in self.engine.run(params, self._valid, self._schedule))

    def _scores(self, tallies: list[Tally]) -> dict[str, Any]:
        scores = joint_likelihood(tallies)
        return {name: scores[name] for name in ("loss", "accuracy", "bits_per_position", "perplexity")}


class Translating(Learner):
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

    def splits(self) -> ShapeChooser:
        return PairUpdateShapes(self.network, self.lanes, self.config, self.place)

    def _plan_validation(self, share: Share, room: int) -> int:
        """Translations cost far more than the loss, so they are made only for a metric that needs them, greedily."""
        self._reader = PairReader(share.corpus)
        beams = 1 + (self.config.stopping.metric in ("exact_match", "chrf"))
        self._batchings = [self._engine.batching(self._reader, beam, room) for beam in range(beams)]
        return max(batching.bytes for batching in self._batchings)

    def _steps(self, split: UpdateShape) -> Steps:
        return PairSteps(self.network, self.lanes, split, self.place)

    def _tally(self, share: Share, params: Params) -> Tally:
        tally = self._engine.likelihood(params, self._reader, self._batchings[0])
        target = self.data.scheme
        for batching in self._batchings[1:]:
            tally["references"] = ["".join(target.spell(self._reader.target(n))) for n in range(share.corpus.documents)]
            tally["found"] = list(self._engine.translations(params, self._reader, batching, target))
        return tally

    def _scores(self, tallies: list[Tally]) -> dict[str, Any]:
        likely = joint_likelihood(tallies)
        scores = {name: likely[name] for name in ("loss", "accuracy")}
        if "found" in tallies[0]:
            found = (text for tally in tallies for text in tally["found"])
            references = (text for tally in tallies for text in tally["references"])
            scores |= compare(found, references, chrf=self.config.stopping.metric == "chrf")
        return scores


TASKS: dict[str, type[Learner]] = {"tag": Tagging, "lm": Modelling, "seq2seq": Translating}
