"""From a gene finder's scores to the genes of the best valid path on each track."""

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.formats.parts import OPEN_3, OPEN_5
from longrnn.labels.gene_automata import ACCEPTORS, DONORS, START, STOP
from longrnn.labels.gene_models import GeneScheme
from longrnn.raw.spans import SCORED_SPAN
from longrnn.runtime.engine import Group
from longrnn.tasks.tag.viterbi import Viterbi

_CHUNKS_AT_ONCE = 8
_MERGING = 8192
"""A path that stays in an intron may take so many positions to be ruled out."""
_SITE_BONUS = 1.0
"""Added to every site's score. A gene's probability is spread over its variants, so the best path has too few."""
_BOUNDARY = np.dtype([("position", "i8"), ("before", "i1"), ("after", "i1"), ("sum", "f8")])
"""Where an exon or a document begins or ends: the classes on both sides, and the summed probabilities so far."""


class GeneDecoder:
    """Finds the genes of a corpus of strands."""

    def __init__(self, scheme: GeneScheme) -> None:
        self._scheme = scheme
        self._bonus = np.float32(_SITE_BONUS) * scheme.among(START, STOP, *DONORS, *ACCEPTORS)
        self._viterbis = [Viterbi(automaton, _MERGING) for automaton in scheme.automata]

    def exons(self, group: Group, corpus: Corpus) -> np.ndarray:
        """Give a group's exons as `SCORED_SPAN`, gene after gene in the order of their starts, numbered from 1."""
        edges = np.r_[0, np.cumsum(group.lengths)]
        if not edges[-1]:
            return np.empty(0, SCORED_SPAN)
        tracks = [self._exons(self._boundaries(each, group, corpus, edges), edges) for each in self._viterbis]
        for number, exons in enumerate(tracks):
            exons["gene"] = len(tracks) * exons["gene"] + number
        exons = in_order_of_genes(np.concatenate(tracks))
        exons["start"] += group.start
        exons["end"] += group.start
        return exons

    def _boundaries(self, viterbi: Viterbi, group: Group, corpus: Corpus, edges: np.ndarray) -> np.ndarray:
        def kinds(start: int, stop: int) -> np.ndarray:
            assert corpus.spacing is not None
            return corpus.spacing.read(group.start + start, group.start + stop)

        assert group.scores is not None
        coding = self._scheme.places >= 0
        opens = self._scheme.among(START, *ACCEPTORS)
        found = []
        at = 0
        last = 0
        total = 0.0
        for classes, _ in viterbi.decode(
            group.scores, edges[:-1], lambda _, rows: rows + self._bonus, _CHUNKS_AT_ONCE, kinds
        ):
            before = np.r_[last, classes[:-1]]
            is_coding = coding.take(classes)
            changes = opens.take(classes) | (is_coding != coding.take(before))
            changes[edges[edges.searchsorted(at) : edges.searchsorted(at + len(classes))] - at] = True
            places = np.flatnonzero(changes)
            inside = np.flatnonzero(is_coding)
            marginals = np.exp(group.outputs.read(at, at + len(classes))[inside, classes[inside]])
            sums = total + np.r_[0, marginals.cumsum(dtype=np.float64)]
            fields = [at + places, before[places], classes[places], sums[inside.searchsorted(places)]]
            found.append(np.rec.fromarrays(fields, _BOUNDARY))
            at += len(classes)
            last = classes[-1]
            total = sums[-1]
        return np.concatenate([*found, np.array([(at, last, 0, total)], _BOUNDARY)])

    def _exons(self, boundaries: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """One track's exons. A scrap at a document's end that has no whole codon is left out."""
        scheme = self._scheme
        index = np.flatnonzero(scheme.places[boundaries["after"][:-1]] >= 0)
        left = boundaries[index]
        right = boundaries[index + 1]
        exons = np.zeros(len(index), SCORED_SPAN)
        exons["start"] = left["position"]
        exons["end"] = right["position"]
        lengths = exons["end"] - exons["start"]
        exons["phase"] = -scheme.places[left["after"]] % 3
        exons["score"] = ((right["sum"] - left["sum"]) / lengths).clip(0, 1)
        has_start = scheme.among(START)[left["after"]]
        is_first = has_start | (np.diff(edges.searchsorted(exons["start"], "right"), prepend=-1) != 0)
        genes = np.cumsum(is_first) - 1
        is_last = np.roll(is_first, -1)
        has_stop = scheme.among(STOP)[right["before"]]
        exons["gene"] = genes
        exons["partial"] = (OPEN_5 * ~has_start[is_first] + OPEN_3 * ~has_stop[is_last])[genes]
        whole_bases = np.bincount(genes, lengths) - exons["phase"][is_first]
        return exons[whole_bases[genes] >= 3]


def in_order_of_genes(exons: np.ndarray) -> np.ndarray:
    """Sort exons gene by gene and from left to right, and number the genes from 1 in the order of their left ends."""
    exons = exons[np.lexsort((exons["start"], exons["gene"]))]
    _, firsts, genes = np.unique(exons["gene"], return_index=True, return_inverse=True)
    exons["gene"] = 1 + np.argsort(np.argsort(exons["start"][firsts], kind="stable"))[genes]
    return exons[np.argsort(exons["gene"], kind="stable")]


def by_gene(exons: np.ndarray) -> list[np.ndarray]:
    """Part exons that come gene after gene."""
    return np.split(exons, np.flatnonzero(np.diff(exons["gene"])) + 1) if len(exons) else []
