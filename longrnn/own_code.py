"""The parts of a run that a script gives as code, and not as plain settings. None of it is ever stored."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from longrnn.errors import LongRNNError, quote

Row = dict[str, Any]
"""A row of metrics.jsonl."""

_ALSO_PLAIN = ("optimizer", "lr", "metric")
"""These keywords take a name or a number too, which is an ordinary setting."""


@dataclass(frozen=True)
class OwnCode:
    """Each field has the name of its keyword in `longrnn.train`, and is None or empty if the built-in part is used."""

    network: Callable[..., Any] | None = None
    loss: Callable[[Any, Any], Any] | None = None
    optimizer: Any = None
    """An optax transformation."""
    lr: Callable[[Any], Any] | None = None
    """A schedule."""
    metric: Callable[[dict[str, Any]], float] | None = None
    callbacks: Sequence[Callable[[Row], object]] = ()

    def __post_init__(self) -> None:
        for name in ("network", "loss"):
            if (value := getattr(self, name)) is not None and not callable(value):
                raise LongRNNError(f"{name} is {quote(value)}. It must be a class or a function.")

    @classmethod
    def take_from(cls, settings: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Divide the keywords of `longrnn.train` into code and plain settings."""
        names = {spec.name for spec in dataclasses.fields(cls)}
        code = {name: value for name, value in settings.items() if name in names and _is_code(name, value)}
        return cls(**code), {name: value for name, value in settings.items() if name not in code}

    def identity(self) -> dict[str, dict[str, str] | None]:
        """The names of the parts that change what is learned. A resumed run must have the same."""
        parts = {"network": self.network, "loss function": self.loss}
        return {part: code and {"name": name_of(code)} for part, code in parts.items()}


def name_of(code: Callable[..., Any]) -> str:
    """The name of a class or a function, without its module, which is `__main__` in one script only."""
    if isinstance(code, functools.partial):
        return name_of(code.func)
    return getattr(code, "__name__", type(code).__name__)


def _is_code(name: str, value: Any) -> bool:
    return name not in _ALSO_PLAIN or callable(value) or hasattr(value, "update")
