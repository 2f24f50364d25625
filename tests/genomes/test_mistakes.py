"""The kinds of mistake that `eval` counts, and the scores that say how likely a gene is to have none."""

import numpy as np
import pytest

import longrnn
from longrnn.files.parts import OPEN_5
from longrnn.genomes.finder import mistakes
from longrnn.genomes.finder.calibration import Calibration
from longrnn.genomes.finder.transcripts import Transcript
from tests.genomes.support import genes_of, genome, letters

GOLD = ((100, 130), (200, 230), (300, 330))


def genes(*structures, numbers=None, partial=0):
    return [
        Transcript(exons, exons[0][0], exons[-1][1], sum(end - start for start, end in exons), number, partial)
        for exons, number in zip(structures, numbers or range(len(structures)), strict=True)
    ]


@pytest.mark.parametrize(
    ("predicted", "kinds"),
    [
        ([GOLD], {}),
        ([], {"missed gene": 1}),
        ([GOLD, ((400, 430),)], {"extra gene": 1}),
        ([((101, 131),)], {"missed gene": 1, "extra gene": 1}),
        ([((100, 139),), ((291, 330),)], {"split gene": 1}),
        ([((109, 130), *GOLD[1:])], {"wrong start codon": 1}),
        ([((40, 70), *GOLD[1:])], {"wrong first exons": 1}),
        ([((100, 130), (200, 242))], {"wrong last exons": 1}),
        ([((191, 242),)], {"both ends wrong": 1}),
        ([((100, 133), *GOLD[1:])], {"wrong splice site": 1}),
        ([GOLD[::2]], {"missed or extra intron": 1}),
    ],
)
def test_each_wrong_gene_has_one_kind(predicted, kinds):
    assert mistakes.kinds_of(genes(GOLD), genes(*predicted)) == kinds


def test_joins_isoforms_and_the_frame_of_a_partial_gene():
    assert mistakes.kinds_of(genes(GOLD[:1], GOLD[2:]), genes(GOLD)) == {"gene joined to another": 2}
    isoforms = genes(GOLD, GOLD[::2], numbers=(7, 7))
    assert mistakes.kinds_of(isoforms, genes(GOLD[::2])) == {}
    assert mistakes.kinds_of(isoforms, genes(((109, 130), *GOLD[1:]))) == {"wrong start codon": 1}
    assert mistakes.kinds_of(genes(GOLD), genes(((101, 130), *GOLD[1:]), partial=OPEN_5)) == {"wrong start codon": 1}


def test_parts_are_counted_one_by_one():
    counts = mistakes.part_counts(genes((*GOLD, (1500, 1530))), genes(((109, 130), *GOLD[1:])))
    assert dict(zip(mistakes.PARTS, counts, strict=True)) == {
        "start codons": (0, 1, 1),
        "stop codons": (0, 1, 1),
        "donor sites": (2, 2, 3),
        "acceptor sites": (2, 2, 3),
        "first exons": (0, 1, 1),
        "inner exons": (1, 1, 2),
        "last exons": (0, 1, 1),
        "introns under 100": (2, 2, 2),
        "introns under 1,000": (0, 0, 0),
        "introns under 10,000": (0, 0, 1),
        "longer introns": (0, 0, 0),
    }


def test_calibration_finds_the_line_that_made_the_data_and_keeps_to_the_usual_one_without_any():
    rng = np.random.default_rng(0)
    least = rng.beta(1, 0.5, 20_000)
    right = rng.random(len(least)) < Calibration(1.3, -1.5)(least)
    assert Calibration.fitted(least, right) == pytest.approx((1.3, -1.5), abs=0.06)
    assert Calibration.fitted(least[:0], right[:0]) == Calibration()
    assert 0.9 < Calibration.fitted(least, np.ones(len(least)))(np.array([0.5]))[0] < 1


def test_a_gene_s_score_is_its_least_sure_site_as_the_validation_has_calibrated_that(run, finder):
    text = genome(10, 7).content + letters(np.random.default_rng(0), 3000)
    calibration = Calibration(finder.scores["score_slope"], finder.scores["score_shift"])
    assert calibration != Calibration()
    probabilities = finder.probabilities(text)

    def of_class(position, name):
        return sum(probabilities[position, at] for at, own in enumerate(finder.classes[:15]) if own.startswith(name))

    found = [each for each in genes_of(longrnn.load(run, site_bonus=4).tag(text)) if each[0].label == "CDS+"][:-1]
    assert len(found) > len([each for each in genes_of(finder.tag(text)) if each[0].label == "CDS+"])
    for exons in found:
        sites = [of_class(exons[0].start, "start"), of_class(exons[-1].end - 1, "stop")]
        sites += [of_class(exon.end, "donor") for exon in exons[:-1]]
        sites += [of_class(exon.start, "acceptor") for exon in exons[1:]]
        assert len({exon.score for exon in exons}) == 1
        assert exons[0].score == pytest.approx(calibration(np.array(min(sites))), abs=0.02)
