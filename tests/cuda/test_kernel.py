"""What NVIDIA's compiler says of the LSTM's and the GRU's kernel. `make test-cuda` runs this, and needs no GPU."""

import re
import subprocess

import pytest

from longrnn.hardware.platforms import Card
from longrnn.kernels import build, cuda
from longrnn.kernels.backend import Request
from longrnn.kernels.cuda_layout import layout_for

PROCESSORS = {80: 108, 89: 128, 90: 132, 100: 148, 120: 170}


def spilt_bytes(folder, capability, request):
    """Of the forward and the backward kernel."""
    layout = layout_for(request, Card("card", capability, PROCESSORS[capability], 13000, 0))
    flags = [*build.CUDA_FLAGS, *cuda.compiler_flags(layout, capability), "-Xptxas=-v", "-cubin", "-x", "cu"]
    flags.remove("-shared")
    files = [cuda.SOURCES / "launch.cuh", "-o", folder / "kernel.cubin"]
    log = subprocess.run([*build.cuda_compiler(), *flags, *files], capture_output=True, text=True, check=True).stderr
    return [int(size) for size in re.findall(r"(\d+) bytes spill stores", log)]


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("hidden", [64, 128, 256])
@pytest.mark.parametrize("mixed", [True, False], ids=["mixed", "float32"])
@pytest.mark.parametrize("gates", [4, 3], ids=["lstm", "gru"])
def test_it_keeps_to_its_registers(tmp_path, capability, hidden, mixed, gates):
    assert spilt_bytes(tmp_path, capability, Request(hidden, mixed, gates=gates)) == [0, 0]


@pytest.mark.parametrize("capability", PROCESSORS)
@pytest.mark.parametrize(("hidden", "mixed"), [(17, False), (200, False), (1024, True)])
def test_other_sizes_and_cards_build_and_spill_little(tmp_path, capability, hidden, mixed):
    first, second = spilt_bytes(tmp_path, capability, Request(hidden, mixed))
    assert max(first, second) <= 128
