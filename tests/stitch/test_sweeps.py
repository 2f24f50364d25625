import jax
import numpy as np
import pytest
from flax import nnx

from longrnn import stitch
from longrnn.nn import Seam
from longrnn.system import spool
from tests.stacks import LANES, ragged, reference, remembering_stack, windows


def states_fn(graph):
    return lambda state, seam, part: nnx.merge(graph, state)(part.inputs, seam, part.starts, part.ends)


@pytest.mark.parametrize(
    ("cell", "layers", "bidirectional", "dtype", "size", "rest"),
    [
        ("lstm", 2, True, np.float64, 1, 1),
        ("lstm", 3, True, np.float32, 4, 4),
        ("lstm", 2, False, np.float32, 5, 2),
        ("gru", 1, True, np.float64, 7, 3),
        ("layernorm", 2, True, np.float64, 3, 3),
    ],
)
def test_stitched_outputs_equal_one_whole_pass(cell, layers, bidirectional, dtype, size, rest):
    with jax.enable_x64(dtype is np.float64):
        graph, _ = remembering_stack(cell, layers, dtype, bidirectional=bidirectional)
        stitched = stitch.outputs(states_fn(graph))
        for seed, count in enumerate([1, 2, 3, 11]):
            _, state = remembering_stack(cell, layers, dtype, bidirectional=bidirectional, seed=seed)
            stack, part = nnx.merge(graph, state), ragged((count - 1) * size + rest, dtype, seed)
            expected, fresh = reference(stack, part), stack.fresh_seam(LANES)
            got = np.concatenate(list(stitched(state, fresh, windows(part, size))))
            assert np.abs(got - expected).max() < (1e-10 if dtype is np.float64 else 1e-5)
        without_seams = np.concatenate([next(stitched(state, fresh, [window])) for window in windows(part, size)])
        assert np.abs(without_seams - expected).max() > 0.05


def test_seams_that_outgrow_the_memory_go_to_disk_and_come_back(monkeypatch):
    """Each window's result is the sum of the windows on its right, by way of a seam of 1 MiB."""
    files, scratch_file = [], spool.scratch_file
    monkeypatch.setattr(spool, "scratch_file", lambda: files.append(scratch_file()) or files[-1])

    def window_fn(_, seam, window):
        return seam.backward[0], jax.tree.map(lambda carry: carry + window.astype(carry.dtype), seam)

    carry = {
        "wide": np.zeros((1, 1 << 18), "f"),
        "narrow": np.zeros((1, 3), jax.numpy.bfloat16),
        "none": np.zeros(0, "f"),
    }
    results = list(stitch.outputs(window_fn)(None, Seam((), (carry,)), np.arange(12.0)))
    for name in ("wide", "narrow"):
        assert [float(result[name][0, -1]) for result in results] == [sum(range(n + 1, 12)) for n in range(12)]
    assert len(files) == 1
