"""Files to documents and back, one module per format. Everything here streams, and nothing imports JAX.

`longrnn.format_table` lists the formats.
"""

from collections.abc import Callable, Iterator
from typing import Any

from longrnn import registry


def load(reference: str | None) -> Callable[..., Iterator[Any]]:
    """Import the reader or the writer that the table of formats names."""
    assert reference is not None
    return registry.load(f"{__name__}.{reference}")
