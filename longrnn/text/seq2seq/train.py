"""Training and validating a translator."""

from longrnn.config import Config
from longrnn.data.dataset import Dataset
from longrnn.data.encoders.vocabulary import Vocabulary
from longrnn.data.shares import Share
from longrnn.own_code import Scores
from longrnn.runtime.likelihood import joint_likelihood
from longrnn.runtime.network import sizes_of
from longrnn.runtime.structure import Params
from longrnn.text.seq2seq import pairs
from longrnn.text.seq2seq.buckets import Buckets, PairReader
from longrnn.text.seq2seq.engine import PairEngine
from longrnn.text.seq2seq.network import PairNetwork
from longrnn.text.seq2seq.scores import compare, require_sacrebleu
from longrnn.text.seq2seq.updates import PairSplits, PairSteps
from longrnn.training.learner import Learner, Tally
from longrnn.training.updates import Place, Steps, UpdateShape


class TranslationLearner(Learner):
    """Pairs go through whole, in buckets of like length."""

    network: PairNetwork
    lanes: Buckets

    def __init__(self, config: Config, data: Dataset[Vocabulary, Vocabulary], place: Place) -> None:
        super().__init__(config, data, place)
        sizes = sizes_of(data.encoder, data.scheme)
        self.growth = pairs.growth(data.train)
        self.network = PairNetwork(config.model, sizes, config.machine.kernel, config.machine.dtype)
        self.lanes = Buckets(data.train, data.noise, config.batches, config.optimiser.seed)
        self._engine = PairEngine(PairNetwork(config.model, sizes, config.machine.kernel), place.devices, self.growth)
        if config.stopping.metric == "chrf":
            require_sacrebleu()

    def splits(self) -> PairSplits:
        return PairSplits(self.network, self.lanes, self.config, self.place)

    def plan_validation(self, share: Share, room: int) -> int:
        """Translations cost far more than the loss, so they are made only for a metric that needs them, greedily."""
        self._reader = PairReader(share.corpus)
        beams = 1 + (self.config.stopping.metric in ("exact_match", "chrf"))
        self._batchings = [self._engine.batching(self._reader, beam, room) for beam in range(beams)]
        return max(batching.bytes for batching in self._batchings)

    def make_steps(self, split: UpdateShape) -> Steps:
        return PairSteps(self.network, self.lanes, split, self.place, self.shard_bytes)

    def tally(self, share: Share, params: Params) -> Tally:
        tally = self._engine.likelihood(params, self._reader, self._batchings[0])
        target = self.data.scheme
        for batching in self._batchings[1:]:
            tally["references"] = ["".join(target.spell(self._reader.target(n))) for n in range(share.corpus.documents)]
            tally["found"] = list(self._engine.translations(params, self._reader, batching, target))
        return tally

    def scores(self, tallies: list[Tally]) -> Scores:
        likely = joint_likelihood(tallies)
        scores = {name: likely[name] for name in ("loss", "accuracy")}
        if "found" in tallies[0]:
            found = (text for tally in tallies for text in tally["found"])
            references = (text for tally in tallies for text in tally["references"])
            scores |= compare(found, references, chrf=self.config.stopping.metric == "chrf")
        return scores
