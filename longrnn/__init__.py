"""Recurrent networks on sequences too long for memory.

The public names load on first use, so that importing the package costs nothing and imports no JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from longrnn import data, nn, stitch
    from longrnn.api import cross_validate, from_torch, load, plan, train
    from longrnn.document import Document, Span
    from longrnn.errors import LongRNNError
    from longrnn.folds import CrossValidation
    from longrnn.model import Model
    from longrnn.own_code import StopTraining
    from longrnn.registry import register
    from longrnn.training.progress import Plan

__version__ = "0.1.0"
__all__ = [
    "CrossValidation",
    "Document",
    "LongRNNError",
    "Model",
    "Plan",
    "Span",
    "StopTraining",
    "cross_validate",
    "data",
    "from_torch",
    "load",
    "nn",
    "plan",
    "register",
    "stitch",
    "train",
]

_HOMES = {
    "CrossValidation": "folds",
    "Document": "document",
    "LongRNNError": "errors",
    "Model": "model",
    "Plan": "training.progress",
    "Span": "document",
    "StopTraining": "own_code",
    "cross_validate": "api",
    "from_torch": "api",
    "load": "api",
    "plan": "api",
    "register": "registry",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'longrnn' has no attribute {name!r}")
    module = importlib.import_module(f"longrnn.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
