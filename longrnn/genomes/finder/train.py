"""Training and validating a gene finder."""

import functools

from longrnn.data.shares import Share
from longrnn.genomes.finder import scores
from longrnn.genomes.finder.counts import Counts
from longrnn.genomes.finder.decoder import GeneDecoder
from longrnn.genomes.finder.network import NETWORKS
from longrnn.genomes.finder.scheme import STRANDS
from longrnn.nn.crf import crf_of
from longrnn.nn.heads import Head
from longrnn.runtime.network import Network
from longrnn.runtime.structure import Params
from longrnn.system.files import Json
from longrnn.training.learner import Tally
from longrnn.training.windowed import WindowedLearner


class GeneLearner(WindowedLearner):
    """Validation decodes whole genes and scores them."""

    gives = "outputs"
    documents_together = len(STRANDS)

    def initial_params(self) -> Params:
        """Give random weights, but for the built-in network's tables, which are counted."""
        params = super().initial_params()
        return self._counts.put_into(params) if self._counts else params

    def inherited_params(self, params: Params) -> Params:
        """Move the earlier model's tables towards those of this data, as far as there are genes to count."""
        return self._counts.mixed_into(params) if self._counts else params

    @functools.cached_property
    def _counts(self) -> Counts | None:
        has_tables = not self.config.own.network and self.data.scheme.front == "pooled"
        return Counts.of(self.data.train, self.data.scheme) if has_tables else None

    def _network_class(self) -> type[Network]:
        return NETWORKS[self.data.scheme.front]

    def _head(self) -> Head:
        return crf_of(self.data.scheme.automata, self.config.machine.kernel)

    @functools.cached_property
    def _decoder(self) -> GeneDecoder:
        return GeneDecoder(self.data.scheme, self.config.machine.kernel)

    def tally(self, share: Share, params: Params) -> Tally:
        groups = self._validation_outputs(params)
        return scores.tally(groups, self._valid, self._decoder, share.original)

    def scores(self, tallies: list[Tally]) -> Json:
        assert self.data.valid is not None
        calibration = scores.calibration_of(tallies)
        result = scores.scores_of(tallies, self.data.valid, calibration)
        loci = scores.worst_loci(locus for each in tallies for locus in each["loci"])
        details = result | {"stretches": [], "loci": loci}
        return {name: result[name] for name in scores.HEADLINE} | calibration._asdict() | {"details": details}
