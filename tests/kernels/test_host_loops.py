import ctypes

import numpy as np
import pytest

from longrnn.kernels import build, host_loops


def test_without_a_compiler_there_are_no_loops_and_no_error(monkeypatch):
    monkeypatch.setattr(build, "CPP_FLAGS", (*build.CPP_FLAGS, "-DNOT_BUILT_YET"))
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert host_loops.load.__wrapped__() is None


@pytest.mark.parametrize("running", [np.zeros(4), np.zeros(8, np.float32)[::2]], ids=["float64", "strided"])
def test_an_array_that_the_loops_would_misread_is_refused(native_kernels, running):
    passages, wanted, wrong = np.zeros((1, 5, 4), np.float32), np.zeros((1, 4), np.float32), np.zeros(1, bool)
    with pytest.raises(ctypes.ArgumentError, match="contiguous array of float32"):
        host_loops.load().longrnn_pass_through(1, 4, False, passages, running, wanted, wrong)
