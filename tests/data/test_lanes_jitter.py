import numpy as np

from longrnn import Document
from longrnn.data import Lanes


def test_by_default_lanes_keep_a_level_that_marks_a_label():
    on = np.arange(4000) // 500 % 2
    recording = Document(on + 0.01 * np.random.default_rng(0).standard_normal(4000), target=on.tolist())

    def inputs(**settings):
        return Lanes(recording, batch_size=4, bptt=1000, **settings).batch(0).read().inputs

    plain = inputs(jitter=0)
    assert np.abs(inputs() - plain).max() < 0.05 < 0.5 < np.abs(inputs(jitter=1) - plain).max()
