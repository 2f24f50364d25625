"""What XLA makes of the programs that tag on a GPU. `make test-cuda` runs this. It needs `jax[cuda13]`, and no GPU."""

import jax
import numpy as np
import pytest

from longrnn.config import Architecture
from longrnn.data.packing import Shape
from longrnn.data.stride import Stride
from longrnn.genomes.finder.automata import SPLICED_CLASSES
from longrnn.genomes.finder.network import GeneNetwork
from longrnn.nn.context import Sizes
from longrnn.runtime.engine import Engine
from longrnn.runtime.network import Network
from longrnn.runtime.outputs import RowPrograms
from longrnn.runtime.sharding import Devices
from longrnn.stitch.parallel import Cuts
from tests.accelerators import running_on
from tests.cuda.h100 import H100, launches

CUTS = Cuts(Shape(256, 4096), Shape(512, 256), calls=10)
NETWORKS = {
    "text": lambda: Network(Architecture(128, layers=2), Sizes(100, 0, 25), "cuda"),
    "n-grams": lambda: Network(Architecture(128, ngrams=3), Sizes(70_000, 0, 25), "cuda"),
    "recordings": lambda: Network(Architecture(64, stride=16), Sizes(0, 12, 5), "cuda"),
    "genes": lambda: GeneNetwork(Architecture(48, embed_size=32, stride=9), Sizes(5, 0, len(SPLICED_CLASSES)), "cuda"),
}


@pytest.fixture(autouse=True)
def h100():
    with running_on(H100()):
        yield


def array(dtype, *shape):
    return jax.ShapeDtypeStruct(shape, dtype)


@pytest.mark.parametrize("kind", NETWORKS)
def test_the_first_pass_and_the_repairs_have_no_loop(kind):
    for program in Engine(NETWORKS[kind](), Devices(), "outputs").lower(CUTS):
        kinds = launches(program)
        print(f"\nLaunches in tagging a window of {kind}: {kinds.total()}", end=" ")
        assert not kinds["while"] and kinds.total() < 80


def test_gathering_windows_and_checking_seams_have_no_loop():
    found = [launches(each) for each in Engine(NETWORKS["text"](), Devices(), "outputs").lower_bookkeeping(CUTS)]
    print(f"\nLaunches in keeping and checking seams: {[kinds.total() for kinds in found]}", end=" ")
    assert not any(kinds["while"] for kinds in found) and sum(kinds.total() for kinds in found) < 200


def test_keeping_outputs_and_handing_them_over_have_no_loop_and_copy_no_whole_array():
    programs = RowPrograms(Devices(), Stride(9), 25)
    kept = array(np.float32, 1 << 20, 9 * 25)
    write = programs.write.lower(kept, array(np.int32), array(np.int32, 512), array(np.float32, 512, 256, 9 * 25))
    copy = programs.copy.lower(1 << 16, 25, None, kept, array(np.int32, 3), array(np.int32, 1 << 16))
    for program in (write, copy):
        assert not launches(program)["while"]
        assert program.compile().memory_analysis().temp_size_in_bytes < kept.size // 2
