"""Predicted genes that lie within better ones."""

import dataclasses
import itertools

import numpy as np
import pytest

from longrnn import Document, Span
from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.data.shares import Share
from longrnn.genomes.codes import reverse_complement
from longrnn.genomes.finder import scores, targets
from longrnn.genomes.finder.calibration import Calibration
from longrnn.genomes.finder.decoder import GeneDecoder
from longrnn.genomes.finder.encoder import Bases
from longrnn.genomes.finder.shadows import without_shadows
from longrnn.genomes.finder.strands import strands_of
from longrnn.genomes.finder.transcripts import survey
from longrnn.runtime.engine import Group
from tests.genomes.support import genome
from tests.genomes.test_genes import FRAMES, perfect, raw_of

INNER = "ATG" + "GCC" * 6 + "TAA"
NESTED = Document(
    "CCATGGCC" + reverse_complement(INNER) + "GCCTAACC", [Span(2, 38, "CDS+", gene=1), Span(8, 32, "CDS-", gene=2)]
)


def exons_of(rows):
    exons = np.zeros(len(rows), SCORED_SPAN)
    exons[["start", "end", "group", "score"]] = rows
    return exons


def plainly_kept(exons):
    """From the weightiest gene on, keep each of which those before cover at most three tenths."""
    genes = [exons[exons["group"] == number] for number in np.unique(exons["group"])]
    genes.sort(key=lambda gene: -(gene["end"] - gene["start"]).sum() * Calibration()(gene["score"])[0] ** 2)
    depth = np.zeros(exons["end"].max())
    kept = set()
    for gene in genes:
        bases = np.concatenate([np.arange(*edges) for edges in gene[["start", "end"]].tolist()])
        if depth[bases].sum() <= 0.3 * len(bases):
            depth[bases] += 1
            kept.add(gene["group"][0])
    return kept


def test_a_shadow_is_dropped_and_a_neighbour_that_overlaps_a_little_is_not():
    exons = exons_of([(0, 90, 1, 0.9), (0, 99, 2, 0.5), (86, 146, 3, 0.4)])
    assert without_shadows(exons)["group"].tolist() == [1, 3]
    assert not len(without_shadows(exons[:0]))


def test_random_genes_are_kept_as_by_the_plain_rule():
    rng = np.random.default_rng(0)
    rows = []
    for gene in range(200):
        edges = rng.integers(20_000) + rng.integers(5, 150, (rng.integers(1, 4), 2)).cumsum().reshape(-1, 2)
        score = rng.uniform()
        rows += [(start, end, gene, score) for start, end in edges]
    exons = exons_of(rows)
    kept = set(without_shadows(exons)["group"])
    assert kept == plainly_kept(exons) and 50 < len(kept) < 150


@pytest.mark.parametrize(("nested", "drops"), [(1, True), (3, False)])
def test_they_are_dropped_only_if_the_training_genes_seldom_lie_within_each_other(nested, drops):
    raw = raw_of(genome(60, 0, False), *[NESTED] * nested)
    assert survey(strands_of(raw, Bases()), None).scheme.drops_shadows == drops


def groups_of(corpus, scheme, cuts):
    """The perfect scores of a corpus, in groups that begin at these strands."""
    whole = perfect(corpus, scheme)
    edges = corpus.offsets.read()
    parts = [
        (first, stop, whole.outputs.between(edges[first], edges[stop])) for first, stop in itertools.pairwise(cuts)
    ]
    return [Group(int(edges[first]), whole.lengths[first:stop], rows, None, rows) for first, stop, rows in parts]


@pytest.mark.parametrize(("drops", "predicted"), [(False, 4), (True, 2)])
@pytest.mark.parametrize("cuts", [(0, 4), (0, 1, 3, 4)])
def test_scoring_drops_them_however_the_strands_are_grouped(drops, predicted, cuts):
    scheme = dataclasses.replace(FRAMES, drops_shadows=drops)
    corpus, _ = targets.encode_labelled(raw_of(NESTED, NESTED), Bases(), scheme)
    tally = scores.tally(groups_of(corpus, scheme, cuts), corpus, GeneDecoder(scheme))
    genes = scores.scores_of([tally], corpus, Calibration())["levels"]["gene"]
    assert (genes["predicted"], genes["right"], genes["gold"]) == (predicted, predicted, 4)


def test_scoring_holds_back_only_a_strand_that_lacks_its_partner():
    corpus, _ = targets.encode_labelled(raw_of(*[NESTED] * 3), Bases(), FRAMES)
    decoded = scores._decoded(groups_of(corpus, FRAMES, (0, 1, 3, 5, 6)), corpus, GeneDecoder(FRAMES))
    found = [(edges, len(exons)) for edges, exons, _ in decoded]
    assert found == [([0, 40, 80], 2), ([80, 120, 160], 2), ([160, 200, 240], 2)]


def test_processes_get_both_strands_of_a_sequence():
    corpus, _ = targets.encode_labelled(raw_of(*[NESTED] * 3), Bases(), FRAMES)
    shares = [Share.of(corpus, index, 2, together=2) for index in range(2)]
    assert [share.documents for share in shares] == [[range(2), range(4, 6)], [range(2, 4)]]
