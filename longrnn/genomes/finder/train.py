"""Training and validating a gene finder."""

import functools

from longrnn.data.shares import Share
from longrnn.genomes.finder import scores
from longrnn.genomes.finder.decoder import GeneDecoder
from longrnn.genomes.finder.hexamers import log_odds
from longrnn.genomes.finder.network import GeneNetwork, with_hexamers
from longrnn.nn.crf import crf_of
from longrnn.nn.heads import Head
from longrnn.runtime.structure import Params
from longrnn.system.files import Json
from longrnn.training.learner import Tally
from longrnn.training.windowed import WindowedLearner


class GeneLearner(WindowedLearner):
    """Validation decodes whole genes and scores them."""

    gives = "outputs"
    network_class = GeneNetwork

    def initial_params(self) -> Params:
        """Give random weights, but for the built-in network's table, which is counted."""
        params = super().initial_params()
        return params if self.config.own.network else with_hexamers(params, log_odds(self.data.train, self.data.scheme))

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
        result = scores.scores_of(tallies, self.data.valid)
        loci = scores.worst_loci(locus for each in tallies for locus in each["loci"])
        details = result | {"stretches": [], "loci": loci}
        return {name: result[name] for name in scores.HEADLINE} | {"details": details}
