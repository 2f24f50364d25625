"""The wings, cells and tuned back ends that there are, and what the wings add up to."""

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from longrnn.builtin import CORE, DOCUMENTS, TARGETS
from longrnn.errors import LongRNNError, quote
from longrnn.wing import FileFormat, Metric, Reference, TaskEntry, Wing, Writer

T = TypeVar("T")

WINGS = [
    "longrnn.text",
    "longrnn.genomes",
    "longrnn.recordings",
]
"""The packages that have a `WING`. Nothing else outside one names it."""

CELLS = {
    "lstm": "longrnn.nn.cells:LSTMCell",
    "gru": "longrnn.nn.gru:GRUCell",
    "layernorm-lstm": "longrnn.nn.layernorm:LayerNormLSTMCell",
}
"""Subclasses of `WindowCell`."""

LINEAR_CELLS = {
    "mingru": "longrnn.nn.linear:MinGRU",
    "lru": "longrnn.nn.linear:LRU",
    "gla": "longrnn.nn.attention:GatedLinearAttention",
}
"""Subclasses of `Layer`, which the built-in networks run in residual blocks."""

KERNELS = {
    "native": "longrnn.kernels.native:find",
    "cuda": "longrnn.kernels.verdict:find",
}
"""Functions from a `Request` to a `Backend`, or to None if this machine's devices are not of its kind."""

_registered: list[Wing] = []


def register(wing: Wing) -> None:
    """Add a `Wing`, which holds your own file formats, encoders or label schemes, as examples/own_field.py does.

    Call it before training or loading a model that needs the wing.
    """
    if wing in _registered:
        return
    taken = {*formats()} & {each.name for each in wing.formats}
    taken |= (schemes().keys() & wing.schemes.keys()) | (tasks().keys() & wing.tasks.keys())
    if taken:
        raise LongRNNError(f"There is already a format, a scheme or a task named {quote(min(taken))}. Rename yours.")
    _registered.append(wing)


def wings() -> list[Wing]:
    """List all wings, the most particular first: those from outside, the package's, and then the core."""
    return [*_registered, *_own_wings(), CORE]


@functools.cache
def _own_wings() -> list[Wing]:
    return [importlib.import_module(package).WING for package in WINGS]


def load(reference: Reference) -> Any:
    """Give what a reference stands for, and import it if need be."""
    if not isinstance(reference, str):
        return reference
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)


def merged(table: Callable[[Wing], Mapping[str, T]]) -> dict[str, T]:
    """Join one table of all wings, with the core's entries first."""
    return {name: entry for wing in [CORE, *wings()[:-1]] for name, entry in table(wing).items()}


def formats() -> dict[str, FileFormat]:
    """Give all formats by their names."""
    of_files = merged(lambda wing: {each.name: each for each in wing.formats})
    return of_files | {each.name: each for each in (DOCUMENTS, TARGETS)}


def readable() -> list[str]:
    """List the choices of `--format`, beside auto."""
    return [name for name, each in formats().items() if each.read or each.read_as]


def writers() -> list[Writer]:
    """List all writers, those of the wings before the core's."""
    return [writer for wing in wings() for writer in wing.writers]


def writable() -> list[str]:
    """List the choices of `--to`."""
    return list(merged(lambda wing: {writer.name: writer for writer in wing.writers}))


def schemes() -> dict[str, Reference]:
    """Give all label schemes by their names."""
    return merged(lambda wing: wing.schemes)


def tasks() -> dict[str, TaskEntry]:
    """Give all tasks by their names."""
    return merged(lambda wing: wing.tasks)


def task_entry(name: str, pooling: str | None) -> TaskEntry:
    """Give a task in the form that suits a network with this `pooling`."""
    entry = tasks()[name]
    return (pooling and entry.by_document) or entry


def metrics() -> dict[str, Metric]:
    """Give all choices of `--metric` by their names."""
    return merged(lambda wing: wing.metrics)
