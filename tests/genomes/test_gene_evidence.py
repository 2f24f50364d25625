"""Where features of DNA are plain spans, a base's word on its label is discounted, and its word on an edge is not."""

import numpy as np
import pytest

from longrnn.data.labels.tracks import Tracks
from longrnn.genomes.features import Genes
from longrnn.system.column import Column
from tests.support import read_files


@pytest.mark.parametrize(("length", "evidence"), [(120, 0.25), (12, 1)])
def test_a_feature_of_any_length_counts_as_thirty_observations_at_most(tmp_path, length, evidence):
    raw = read_files(tmp_path, {"a.fa": ">a\n" + "ACGT" * 50, "a.bed": f"a\t4\t{4 + length}\n"})
    assert Genes(tuple(raw.labels)).fitted(raw, Column(np.int8), None).evidence == evidence


def test_only_the_probability_of_a_label_is_discounted():
    scheme = Tracks.of(Genes(("exon+", "exon-"), evidence=0.25))
    probabilities = np.random.default_rng(0).dirichlet(np.ones(len(scheme.classes)), 3)
    labels = np.array([name.partition("-")[2] for name in scheme.classes])
    of_label = probabilities @ (labels[:, None] == labels)
    expected = np.log(probabilities / of_label) + 0.25 * np.log(of_label)
    np.testing.assert_allclose(scheme[0].decoding.weigh(np.log(probabilities)), expected)
