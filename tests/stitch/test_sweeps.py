import jax
import numpy as np
import pytest
from flax import nnx

from longrnn import stitch
from longrnn.stitch import seam_store
from tests.stacks import LANES, ragged, reference, remembering_stack, windows


def states_fn(graph):
    return lambda state, seam, part: nnx.merge(graph, state)(part.inputs, seam, part.starts, part.ends)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-5)])
@pytest.mark.parametrize(("layers", "bidirectional"), [(1, True), (2, True), (3, True), (2, False)])
@pytest.mark.parametrize("cell", ["lstm", "gru", "layernorm"])
def test_stitched_outputs_equal_one_whole_pass(cell, layers, bidirectional, dtype, tolerance):
    rng = np.random.default_rng([layers, len(cell), dtype().nbytes])
    with jax.enable_x64(dtype is np.float64):
        graph, _ = remembering_stack(cell, layers, dtype, bidirectional=bidirectional)
        stitched, size = stitch.outputs(states_fn(graph)), int(rng.integers(1, 9))
        rest = int(rng.integers(size))
        for seed, count in enumerate([1, 2, *rng.integers(3, 12, size=3)]):
            _, state = remembering_stack(cell, layers, dtype, bidirectional=bidirectional, seed=seed)
            stack, part = nnx.merge(graph, state), ragged((count - 1) * size + (rest or size), dtype, seed)
            expected, fresh = reference(stack, part), stack.fresh_seam(LANES)
            got = np.concatenate(list(stitched(state, fresh, windows(part, size))))
            assert np.abs(got - expected).max() < tolerance
        without_seams = np.concatenate([next(stitched(state, fresh, [window])) for window in windows(part, size)])
        assert np.abs(without_seams - expected).max() > 0.05


def test_seams_spill_to_disk(monkeypatch):
    files, scratch_file = [], seam_store.scratch_file
    monkeypatch.setattr(seam_store, "MEMORY_BYTES", 100)
    monkeypatch.setattr(seam_store, "scratch_file", lambda: files.append(scratch_file()) or files[-1])
    graph, state = remembering_stack("lstm", 2, np.float32)
    stack, part = nnx.merge(graph, state), ragged(40, np.float32, 0)
    got = np.concatenate(list(stitch.outputs(states_fn(graph))(state, stack.fresh_seam(LANES), windows(part, 4))))
    assert np.abs(got - reference(stack, part)).max() < 1e-5
    assert len(files) == 2
