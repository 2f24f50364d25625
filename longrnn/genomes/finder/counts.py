"""The part of the built-in gene finder's weights that is counted in annotated genes, and not learned."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.genomes.finder.automata import SITES, START
from longrnn.genomes.finder.hexamers import counted_table
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.genomes.finder.starts import TRUST, counted_starts
from longrnn.runtime.structure import Params

_TRUST_IN_HEXAMERS = 0.45
_SHARE_OF_LEARNED_STARTS = 0.2


class Counts(NamedTuple):
    """The tables of one corpus."""

    tables: dict[str, np.ndarray]
    """By the names that they have among the weights."""
    weight: float
    """From 0 to 1: how far they should replace the tables of other data."""

    @classmethod
    def of(cls, corpus: Corpus, scheme: GeneScheme) -> Self:
        """Count the hexamers of a corpus of strands and, where genes have no introns, the signals of their starts."""
        log_odds, weight = counted_table(corpus, scheme)
        tables = {"counted": np.pad(log_odds, [(0, 1), (0, 0)]).ravel()}
        if not scheme.spliced:
            tables |= {f"starts.{name}": table for name, table in counted_starts(corpus, scheme)._asdict().items()}
        return cls(tables, weight)

    def put_into(self, params: Params) -> Params:
        """Give weights with these tables in place of theirs."""
        return self._replace(weight=1.0).mixed_into(params)

    def mixed_into(self, params: Params) -> Params:
        """Give weights whose tables have moved towards these, and have lost as much of their corrections."""
        return self._moved(params, self.tables | {"corrections": np.zeros(())})

    def for_new_species(self, params: Params) -> Params:
        """Give weights for genes without introns that rely on these tables, and little on what other species taught.

        Training trusts its tables less than they deserve here: they mix its species, and its layers make up for that.
        """
        of_sites = np.where([site == (START,) for site in SITES], _SHARE_OF_LEARNED_STARTS, 1)
        of_filters = np.r_[np.ones(params["filters"].shape[-1] - len(SITES)), of_sites]
        goals = {
            "trust": np.array(_TRUST_IN_HEXAMERS),
            "starts.trust": np.array(TRUST),
            "sites.kernel": of_sites * np.asarray(params["sites.kernel"]),
            "filters": of_filters * np.asarray(params["filters"]),
        }
        return self._moved(self.mixed_into(params), goals)

    def _moved(self, params: Params, goals: dict[str, np.ndarray]) -> Params:
        moved = {name: (1 - self.weight) * np.asarray(params[name]) + self.weight * goals[name] for name in goals}
        return params | {name: jnp.asarray(array, jnp.float32) for name, array in moved.items()}
