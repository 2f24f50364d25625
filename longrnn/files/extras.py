"""The libraries that read a field's own files. Each is an optional extra of the package."""

import contextlib
import importlib
from collections.abc import Iterator
from types import ModuleType

from longrnn.errors import LongRNNError


def library(module: str, extra: str, file: str) -> ModuleType:
    """Import the library that reads a file, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise LongRNNError(f"{file} is read with {package}. Install it: pip install 'longrnn[{extra}]'.") from None


@contextlib.contextmanager
def refusing_damage(file: str, kind: str) -> Iterator[None]:
    """Report what a library raises as a fault of the file. Each has exceptions of its own."""
    try:
        yield
    except (LongRNNError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip().rstrip(".")[:200] or type(error).__name__
        raise LongRNNError(f"{file} cannot be read as {kind}: {reason}. Is it whole?") from None
