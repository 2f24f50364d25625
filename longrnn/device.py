"""What the device can hold, and what a compiled program needs of it."""

import contextlib
import gc
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import jax

from longrnn import allocator, host
from longrnn.errors import DoesNotFitError
from longrnn.fusions import scratch_bytes
from longrnn.sizes import format_size, parse_size
from longrnn.stages import stage


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def used_bytes() -> int:
    """On a CPU the whole process's resident memory, and otherwise the accelerator's memory in use."""
    return host.resident_bytes() if on_cpu() else _statistics().get("bytes_in_use", 0)


class Budget(NamedTuple):
    """The most that `used_bytes` may reach."""

    limit: int
    given: bool

    @classmethod
    def of(cls, memory: str | int | None) -> Self:
        """`--memory` or, by default, what is free. More than is free cannot be had, whatever is asked."""
        free = host.resident_bytes() + host.free_bytes() if on_cpu() else _statistics().get("bytes_limit", 1 << 62)
        return cls(parse_size(memory), True) if memory is not None and parse_size(memory) <= free else cls(free, False)

    def shortfall(self, needed: int) -> str:
        limit = format_size(self.limit)
        return f"This needs {format_size(needed)} and {f'--memory is {limit}' if self.given else f'{limit} is free'}."


def _statistics() -> dict[str, int]:
    return jax.local_devices()[0].memory_stats() or {}


def program_bytes(lowered: Iterable[Any]) -> int:
    """Compile the programs, and give the most that one needs beyond its arguments. This allocates none of it."""
    stage("compiling")
    return max(_compiled_bytes(program.compile()) for program in lowered)


def _compiled_bytes(compiled: Any) -> int:
    a, scratch = compiled.memory_analysis(), scratch_bytes(compiled.as_text()) if on_cpu() else 0
    # `peak_memory_in_bytes` would leave out the temporaries on a CPU.
    return a.temp_size_in_bytes + a.output_size_in_bytes - a.alias_size_in_bytes + scratch


def settled(tree: Any) -> Any:
    """Wait for the arrays, and give back the memory that making them took."""
    jax.block_until_ready(tree)
    gc.collect(0)  # JAX holds on to the NumPy arrays that it copied until a collection
    allocator.release()
    return tree


def tree_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


@contextlib.contextmanager
def allocation_failures(planned: str, advice: str) -> Iterator[None]:
    """Report memory that ran out in spite of the plan in the plan's own terms."""
    try:
        yield
    except (MemoryError, RuntimeError, ValueError) as error:
        text = str(error).lower()
        if not (isinstance(error, MemoryError) or "resource_exhausted" in text or "out of memory" in text):
            raise
        message = f"Memory ran out although {planned}. Something else may have taken it meanwhile. {advice}"
        raise DoesNotFitError(message) from None
