"""The chains of states by which the automata score lengths."""

import dataclasses

import numpy as np
import pytest

from longrnn import Document
from longrnn.config import Reading
from longrnn.data.read import read_inputs, read_labelled
from longrnn.genomes.finder import targets
from longrnn.genomes.finder.decoder import GeneDecoder
from longrnn.genomes.finder.encoder import Bases
from longrnn.genomes.finder.lengths import Chain, levels_at
from longrnn.genomes.finder.strands import strands_of
from longrnn.genomes.finder.transcripts import with_lengths
from tests.genomes.support import genome, scheme_of
from tests.genomes.test_genes import group_of


def test_the_counted_biases_are_the_log_densities_of_the_states_that_a_walk_ends_in():
    rng = np.random.default_rng(0)
    chain = Chain(waits=(1, 1, 2, 3), biases=(0.0,) * 4)
    starts = rng.integers(1000, size=4000)
    ends = starts + np.r_[rng.integers(11, 20, 3000), rng.integers(20, 400, 1000)]
    levels = levels_at(np.arange(2000), 5, 3)
    counts = np.zeros(5)
    for start, end in zip(starts, ends, strict=True):
        state = 0
        for level in levels[start + 1 : end].tolist():
            state = chain.after(state, level)
        counts[state] += 1
    biases = np.array(chain.fitted(np.c_[starts, ends], 5).biases)
    assert counts[0] == 0 and biases.max() == 0 and biases[-1] < -4
    assert biases[2] - biases[1] == pytest.approx(np.log((counts[3] / 22.5) / (counts[2] / 7.5)), abs=0.15)
    assert chain.fitted(np.c_[starts, ends][:10], 5) == chain


@pytest.mark.parametrize(("favoured", "acceptor"), [(0, 31), (-1, 1031)])
def test_the_lengths_decide_between_two_acceptors_that_score_the_same(favoured, acceptor):
    scheme = scheme_of(True, 5)
    biases = np.full(len(scheme.lengths.intron.biases), -3.0)
    biases[favoured] = 0
    lengths = scheme.lengths._replace(intron=scheme.lengths.intron._replace(biases=tuple(biases)))
    scheme = dataclasses.replace(scheme, lengths=lengths)
    text = "CCATGGCCCCCGT" + "C" * 16 + "AG" + "C" * 998 + "AG" + "CCCCCTAACC"
    text = text[:1031] + "CCCCCCTAA" + "CCTAA" + "CC"  # a stop in the frame of each
    corpus = targets.encode(read_inputs(Document(text), Reading()), Bases(), scheme)
    rows = np.zeros((corpus.positions, len(scheme.classes)))
    rows[len(text) :, 1:] = -9
    rows[2, scheme.among("start")] = rows[11, scheme.among("donor1")] = 20
    rows[-len(text) - 1, 1:] = -50
    exons = GeneDecoder(scheme).exons(group_of(corpus, rows), corpus)
    assert exons["start"].tolist() == [2, acceptor]


def test_a_genome_s_own_lengths_get_the_highest_biases():
    strands = strands_of(read_labelled([genome(100), genome(100, 1)], Reading(), "genes"), Bases())
    intron, gap, gene = with_lengths(scheme_of(True, 6), strands).lengths
    assert np.argmax(intron.biases) in (1, 2) and intron.biases[-1] < -5, "they have 27 to 41 bases"
    assert len(set(gap.biases)) == 4 and gene == Chain()
