"""What NVIDIA's and XLA's compilers say of the kernels for paths, and of decoding. `make test-cuda` runs this."""

import functools
import re
import subprocess

import jax
import numpy as np
import pytest

from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.rows import Rows
from longrnn.data.labels.tracks import Tracks
from longrnn.genomes.finder.decoder import GeneSearch
from longrnn.kernels import build, choice, cuda_paths
from longrnn.tasks.tag.span_search import SpanSearch
from longrnn.text.tokens import Tokens
from tests.accelerators import running_on
from tests.cuda.h100 import H100, launches
from tests.genomes.support import scheme_of

SIZE = 1 << 20
KERNELS = 17


def gene_search(spliced):
    scheme = scheme_of(spliced, 15)
    return GeneSearch(len(scheme.classes), scheme.automata, scheme)


SEARCHES = {
    "spans": SpanSearch.of(Tracks.of(Bioes(("A", "B", "C"))), crf=False, constrained=False),
    "tokens with a CRF": SpanSearch.of(Tracks.of(Tokens()), crf=True, constrained=True),
    "rows": SpanSearch.of(Tracks.of(Rows(("a", "b"), run_cost=1.0)), crf=False, constrained=False),
    "spliced genes": gene_search(True),
    "genes in three frames": gene_search(False),
}


@pytest.mark.parametrize("capability", [75, 80, 90, 120])
def test_the_kernels_build_and_keep_to_their_registers(tmp_path, capability):
    flags = [*build.CUDA_FLAGS, *cuda_paths.compiler_flags(capability), "-Xptxas=-v", "-cubin", "-x", "cu"]
    flags.remove("-shared")
    files = [cuda_paths.SOURCES / "cuda_launch.cuh", "-o", tmp_path / "kernel.cubin"]
    log = subprocess.run([*build.cuda_compiler(), *flags, *files], capture_output=True, text=True, check=True).stderr
    spills = [int(size) for size in re.findall(r"(\d+) bytes spill stores", log)]
    assert len(spills) == KERNELS and max(spills) <= (0 if capability in (80, 90) else 64)


@pytest.mark.parametrize("name", SEARCHES)
def test_decoding_has_no_loop_and_takes_no_more_memory_than_it_says(name):
    search = SEARCHES[name]
    with running_on(H100()) as card:
        trellis = choice.accelerator_paths("cuda", search.automata)
    forward, backward = (functools.partial(each, trellis) for each in (search.forward, search.backward))
    chunk = jax.ShapeDtypeStruct((SIZE, search.classes), np.float32), jax.ShapeDtypeStruct((SIZE,), np.int16)
    leaving, _, record = jax.eval_shape(forward, *chunk, search.fresh())
    programs = card.jit(forward).lower(*chunk, leaving), card.jit(backward).lower(*chunk, record, leaving, None)
    found = [launches(program) for program in programs]
    print(f"\nLaunches in decoding a chunk of {name}: {[kinds.total() for kinds in found]}", end=" ")
    assert not any(kinds["while"] for kinds in found) and sum(kinds.total() for kinds in found) < 80

    there, back = (program.compile().memory_analysis() for program in programs)
    kept = there.argument_size_in_bytes + there.output_size_in_bytes
    peak = 2 * kept + max(there.temp_size_in_bytes, back.temp_size_in_bytes) + 2 * back.output_size_in_bytes
    print(f"and {peak / SIZE:.0f} bytes a position, of {search.position_bytes(trellis)}", end=" ")
    assert peak <= SIZE * search.position_bytes(trellis)
