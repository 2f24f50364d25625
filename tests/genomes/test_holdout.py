"""The validation part of a genome."""

import numpy as np
import pytest

from longrnn import Document, Span
from longrnn.config import Reading
from longrnn.data.holdout import split
from longrnn.data.read import read_labelled
from tests.genomes.support import transcripts


def sequence(letter, length, exons=((50, 80), (200, 260)), every=300):
    starts = range(0, length - every + 1, every)
    return Document(letter * length, [Span(at + a, at + b, "CDS+", gene=at) for at in starts for a, b in exons])


@pytest.fixture(scope="module")
def assembly():
    """A chromosome of A, and contigs of C that together are as long."""
    contigs = (sequence("C", 300) for _ in range(2000))
    contigs = [Document(f"{n:04}{each.content[4:]}", each.spans) for n, each in enumerate(contigs)]
    return read_labelled([sequence("A", 600_000), *contigs], Reading())


@pytest.mark.parametrize("seed", range(3))
def test_a_chromosome_and_its_small_contigs_each_give_their_share(assembly, seed):
    train, valid = split(assembly, 0.1, seed)
    letters = np.bincount(valid.content.read(), minlength=128)
    assert letters[list(b"AC")] == pytest.approx([60_000, 60_000], rel=0.02)
    assert train.positions + valid.positions == assembly.positions


@pytest.mark.parametrize("fraction", [0.101, 0.105, 0.108])
def test_the_cut_falls_in_no_intron_and_both_parts_keep_their_transcripts(fraction):
    raw = read_labelled(sequence("A", 30_000), Reading())
    train, valid = split(raw, fraction, 0)
    cut = train.positions
    moved = [(*kind, [(a + cut, b + cut, phase) for a, b, phase in exons]) for *kind, exons in transcripts(valid)]
    assert moved and transcripts(train) + moved == transcripts(raw)


def test_a_transcript_that_must_be_cut_is_open_there_and_keeps_its_frame():
    raw = read_labelled(sequence("A", 1000, ((0, 100), (990, 998)), 1000), Reading())
    train, valid = split(raw, 0.1, 0)
    assert (transcripts(train), transcripts(valid)) == ([(1, 2, [(0, 100, 0)])], [(1, 1, [(90, 98, 2)])])
