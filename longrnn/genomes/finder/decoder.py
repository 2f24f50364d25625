"""From a gene finder's scores to the genes of the best valid path on each track."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from longrnn.config import Kernel
from longrnn.data.corpus import Corpus
from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.files.parts import OPEN_3, OPEN_5
from longrnn.genomes.finder.automata import ACCEPTORS, SITES, START, STOP
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.kernels.trellis import CERTAIN, Marks, Scores
from longrnn.runtime.engine import Group
from longrnn.runtime.search import Search, Track
from longrnn.runtime.searcher import Searcher
from longrnn.system.column import Column
from longrnn.tasks.tag.decoder import edges_of, source_of

_SITES = tuple(itertools.chain(*SITES))
_BOUNDARY = np.dtype([("position", "i8"), ("before", "i1"), ("after", "i1"), ("sum", "i8")])
"""Where an exon or a document begins or ends: the classes on both sides, and the summed weights so far."""


@dataclass(frozen=True)
class GeneSearch(Search):
    """The search for each track's best valid path. Its runs never cross the edge of an exon, and a site is one."""

    scheme: GeneScheme

    @functools.cached_property
    def tracks(self) -> tuple[Track, ...]:
        """The scheme's automata."""
        codes = np.where(self.scheme.among(*_SITES), 5, 2 * (self.scheme.places >= 0))
        return tuple(Track(automaton, automaton.classes, codes) for automaton in self.scheme.automata)

    def weighed(self, track: int, rows: Scores, marks: Marks) -> tuple[Scores, Marks]:
        """Add the sites' bonus."""
        return rows + np.float32(self.scheme.site_bonus) * self.scheme.among(*_SITES), marks


class _Boundaries:
    """Collects one track's boundaries from its runs, most of which only go on with an exon or with a gap."""

    def __init__(self, scheme: GeneScheme, edges: np.ndarray) -> None:
        self._codes = 2 * (scheme.places >= 0) + scheme.among(START, *ACCEPTORS)
        self._is_site = scheme.among(*_SITES)
        self._sites = [np.empty((2, 0), np.int64)]
        self._edges = edges
        self._found: list[np.ndarray] = []
        self._last = 0
        self._total = 0

    def add(self, origin: int, runs: np.ndarray) -> None:
        """Take the runs of the next chunk, which begins at `origin`."""
        starts, firsts, lasts, weights = runs
        starts += origin
        before = np.concatenate([[self._last], lasts[:-1]])
        changes = self._codes.take(firsts) != self._codes.take(before) & ~1
        first, stop = self._edges.searchsorted([origin, starts[-1] + 1])
        changes[starts.searchsorted(self._edges[first:stop])] = True
        sums = np.concatenate([[self._total], weights]).cumsum()
        boundaries = np.empty(np.count_nonzero(changes), _BOUNDARY)
        for name, values in zip(_BOUNDARY.names or (), (starts, before, firsts, sums[:-1]), strict=True):
            boundaries[name] = values[changes]
        self._found.append(boundaries)
        self._sites.append(np.stack([starts, weights])[:, self._is_site.take(firsts)])
        self._last = lasts[-1]
        self._total = sums[-1]

    def sites(self) -> np.ndarray:
        """Give the position and the weight of each site, as `[2, site]`."""
        return np.concatenate(self._sites, axis=1)

    def all(self) -> np.ndarray:
        """Give them all, with that at the last document's end."""
        return np.concatenate([*self._found, np.array([(self._edges[-1], self._last, 0, self._total)], _BOUNDARY)])


class GeneDecoder:
    """Finds the genes of a corpus of strands."""

    def __init__(self, scheme: GeneScheme, kernel: Kernel = "auto") -> None:
        self.scheme = scheme
        self._search = GeneSearch(len(scheme.classes), scheme.automata, scheme)
        self.searcher = Searcher(self._search, kernel)

    def exons(self, group: Group, corpus: Corpus) -> np.ndarray:
        """Give a group's exons as `SCORED_SPAN`, gene after gene in the order of their starts, numbered from 1.

        Each has its gene's least probability as its score: that of a site, or the mean one of an exon's bases.
        """
        return self.exons_and_loss(group, corpus, None)[0]

    def exons_and_loss(self, group: Group, corpus: Corpus, gold: Column | None) -> tuple[np.ndarray, float]:
        """Give a group's exons, and the summed negative log marginals of any `gold` classes that it has."""
        edges = edges_of(group)
        if not edges[-1]:
            return np.empty(0, SCORED_SPAN), 0.0
        boundaries = [_Boundaries(self.scheme, edges) for _ in self._search.tracks]
        loss = 0.0
        for start, stop, found in self.searcher.found(
            source_of(group, corpus, self.scheme.automata[0].free_kind, gold)
        ):
            for own, path in zip(boundaries, found.paths, strict=True):
                own.add(start, path.fetched_runs())
            if gold is not None:
                of_gold = np.asarray(found.of_gold)[: stop - start]
                loss -= float(of_gold.sum(where=gold.read(start, stop) >= 0, dtype=np.float64))
        tracks = [self._exons(own.all(), own.sites(), edges) for own in boundaries]
        for number, exons in enumerate(tracks):
            exons["group"] = len(tracks) * exons["group"] + number
        exons = in_order_of_genes(np.concatenate(tracks))
        exons["start"] += group.start
        exons["end"] += group.start
        return exons, loss

    def _exons(self, boundaries: np.ndarray, sites: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """One track's exons. A scrap at a document's end that has no whole codon is left out."""
        scheme = self.scheme
        index = np.flatnonzero(scheme.places[boundaries["after"][:-1]] >= 0)
        left = boundaries[index]
        right = boundaries[index + 1]
        exons = np.zeros(len(index), SCORED_SPAN)
        exons["start"] = left["position"]
        exons["end"] = right["position"]
        lengths = exons["end"] - exons["start"]
        exons["phase"] = -scheme.places[left["after"]] % 3
        has_start = scheme.among(START)[left["after"]]
        is_first = has_start | (np.diff(edges.searchsorted(exons["start"], "right"), prepend=-1) != 0)
        genes = np.cumsum(is_first) - 1
        is_last = np.roll(is_first, -1)
        has_stop = scheme.among(STOP)[right["before"]]
        exons["group"] = genes
        least = np.ones(np.count_nonzero(is_first))
        np.minimum.at(least, genes, (right["sum"] - left["sum"]) / (CERTAIN * lengths))
        of_sites = exons["start"].searchsorted(sites[0], "right") - 1
        np.minimum.at(least, genes[of_sites[of_sites >= 0]], sites[1, of_sites >= 0] / CERTAIN)
        exons["score"] = least[genes]
        exons["partial"] = (OPEN_5 * ~has_start[is_first] + OPEN_3 * ~has_stop[is_last])[genes]
        whole_bases = np.bincount(genes, lengths) - exons["phase"][is_first]
        return exons[whole_bases[genes] >= 3]


def in_order_of_genes(exons: np.ndarray) -> np.ndarray:
    """Sort exons gene by gene and from left to right, and number the genes from 1 in the order of their left ends."""
    exons = exons[np.lexsort((exons["start"], exons["group"]))]
    _, firsts, genes = np.unique(exons["group"], return_index=True, return_inverse=True)
    exons["group"] = 1 + np.argsort(np.argsort(exons["start"][firsts], kind="stable"))[genes]
    return exons[np.argsort(exons["group"], kind="stable")]
