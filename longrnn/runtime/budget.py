"""The memory budget, and what a compiled program needs of it."""

import contextlib
import gc
import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self, TypeVar

import jax
from jax.stages import Compiled, Lowered

from longrnn.arrays import Tree
from longrnn.errors import DoesNotFitError, LongRNNError
from longrnn.hardware import platforms
from longrnn.hardware.platforms import Footprint
from longrnn.system import allocator, host
from longrnn.system.stages import stage
from longrnn.system.units import GIB, format_size, parse_size

T = TypeVar("T")

log = logging.getLogger(__name__)


def in_use() -> Footprint:
    """What this process holds now."""
    return Footprint(platforms.current().device_bytes(), host.resident_bytes())


class Budget(NamedTuple):
    """The most that a process may be charged with: its resident size on a CPU, and otherwise each device's memory."""

    limit: int
    given: bool

    @classmethod
    def of(cls, memory: str | int | None) -> Self:
        """`--memory` or, by default, what is free. More than is free cannot be had, whatever is asked."""
        platform = platforms.current()
        usable = platform.usable_bytes()
        if memory is not None and (usable is None or parse_size(memory) <= usable):
            return cls(parse_size(memory), True)
        if usable is None:
            raise LongRNNError(f"This {platform.name} does not say how much memory it has. Give that as --memory.")
        return cls(usable, False)

    def room(self, taken: int) -> int:
        """Give the bytes that programs may use beside `taken`, allowing for the copies that malloc may keep."""
        return platforms.current().retention().work_within(self.limit - taken)

    def shortfall(self, needed: int) -> str:
        limit = format_size(self.limit)
        return f"This needs {format_size(needed)} and {f'--memory is {limit}' if self.given else f'{limit} is free'}."


def with_retained(work: int) -> int:
    """Give what programs of `work` bytes take, with the copies that malloc may keep."""
    return work + platforms.current().retention().beside(work)


def warn_if_unenforced(memory: str | int | None) -> None:
    """Say so if the way in which JAX was started keeps `--memory` from having its full effect."""
    if memory is not None and (warning := platforms.current().budget_warning(parse_size(memory))):
        log.warning(warning)


def program_bytes(lowered: Iterable[Lowered], estimate: int = 0) -> int:
    """Compile the programs, and give the most that one needs on a device beyond its arguments. Nothing is allocated.

    Where XLA gives no analysis, that is `estimate`. Where it refuses a program as too large, as it does on a TPU, it is
    twice what the device has, so that the caller goes on to a smaller one.
    """
    stage("compiling")
    try:
        return max(_compiled_bytes(program, estimate) for program in compiled(lowered))
    except RuntimeError as error:
        if not _is_out_of_memory(error):
            raise
        return 2 * (platforms.current().usable_bytes() or 1024 * GIB)


def compiled(lowered: Iterable[Lowered]) -> Iterable[Compiled]:
    """Compile each program as soon as it is lowered: side by side, unless the compiler's memory counts."""
    if not platforms.current().compiles_side_by_side:
        return (program.compile() for program in lowered)
    with ThreadPoolExecutor(host.thread_count(), "longrnn-compile") as threads:
        futures = [threads.submit(program.compile) for program in lowered]
    return [future.result() for future in futures]


def _compiled_bytes(program: Compiled, estimate: int) -> int:
    analysis = program.memory_analysis()
    if analysis is None:
        return estimate
    # `peak_memory_in_bytes` would leave out the temporaries on a CPU.
    buffers = analysis.temp_size_in_bytes + analysis.output_size_in_bytes - analysis.alias_size_in_bytes
    return buffers + platforms.current().scratch_bytes(program)


def settled(tree: T) -> T:
    """Wait for the arrays, and give back the memory that making them took."""
    jax.block_until_ready(tree)
    gc.collect(0)  # JAX holds on to the NumPy arrays that it copied until a collection
    allocator.release()
    return tree


def tree_bytes(tree: Tree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


@contextlib.contextmanager
def allocation_failures(planned: str, advice: str) -> Iterator[None]:
    """Report memory that ran out in spite of the plan in the plan's own terms."""
    try:
        yield
    except (MemoryError, RuntimeError, ValueError) as error:
        if not _is_out_of_memory(error):
            raise
        message = f"Memory ran out although {planned}. Something else may have taken it meanwhile. {advice}"
        raise DoesNotFitError(message) from None


def _is_out_of_memory(error: Exception) -> bool:
    text = str(error).lower()
    return isinstance(error, MemoryError) or "resource_exhausted" in text or "out of memory" in text
