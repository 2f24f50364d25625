"""Where a layout's positions lie, and a window packed for its devices, against plain versions."""

import jax
import numpy as np
import pytest

from longrnn.data.windows import LaneLayout, Window
from longrnn.runtime.bundle import Bundle


@pytest.mark.parametrize("longest", [3, 90])
@pytest.mark.parametrize(("start", "stop", "lanes"), [(0, 50, range(4)), (7, 31, range(1, 6)), (20, 90, range(4))])
def test_a_layout_locates_each_position(longest, start, stop, lanes):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, longest, 300 // longest)
    layout = LaneLayout(4, 50, np.cumsum(lengths) - lengths, rng.integers(0, 1000, len(lengths)), lengths)
    laid = [source + n for source, length in zip(layout.sources, lengths, strict=True) for n in range(length)]
    laid += [-1] * 400
    expected = [[laid[50 * lane + at] if at < 50 else -1 for lane in lanes] for at in range(start, stop)]
    assert layout.locate(start, stop, lanes)[0].tolist() == expected


def test_a_bundle_gives_each_device_the_bits_of_its_lanes():
    rng = np.random.default_rng(0)
    features = rng.choice(np.array([-0.0, np.nan, 1e-42, 1.5], np.float32), (5, 6, 2))
    window = Window(features, rng.random((5, 6)) < 0.5, None, rng.integers(-9, 9, (6, 7), np.int32).T)
    bundle = Bundle.of(window, 3)
    for device in range(3):
        own = jax.jit(Bundle.unpacked)(Bundle(bundle.words[device : device + 1], bundle.structure, bundle.layout))
        expected = [array[:, 2 * device : 2 * device + 2].tobytes() for array in jax.tree.leaves(window)]
        assert [np.asarray(array).tobytes() for array in jax.tree.leaves(own)] == expected
    assert Bundle.of(window._replace(inputs=features.astype(np.float16)), 3) is None
