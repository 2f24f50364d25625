"""Training and validating a gene finder."""

import functools

from longrnn.data.shares import Share
from longrnn.genomes.finder import scores
from longrnn.genomes.finder.decoder import GeneDecoder
from longrnn.genomes.finder.hexamers import Table, counted_table
from longrnn.genomes.finder.network import NETWORKS, with_hexamers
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

    def initial_params(self) -> Params:
        """Give random weights, but for the built-in network's table, which is counted."""
        params = super().initial_params()
        return with_hexamers(params, self._hexamers.log_odds) if self._counts_hexamers else params

    def inherited_params(self, params: Params) -> Params:
        """Move the earlier model's table towards the one of this data, as far as there are genes to count."""
        return with_hexamers(params, *self._hexamers) if self._counts_hexamers else params

    @property
    def _counts_hexamers(self) -> bool:
        return not self.config.own.network and self.data.scheme.front == "pooled"

    @functools.cached_property
    def _hexamers(self) -> Table:
        return counted_table(self.data.train, self.data.scheme)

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
