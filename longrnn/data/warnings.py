"""Warnings about a run's data. Each says which part it is about."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from longrnn.loggers import package_loggers

TRAINING = "Training data: "
VALIDATION = "Validation data: "
EITHER = ""
"""For work whose warnings name their part themselves."""

_BOTH = "Training and validation data: "

_part = ContextVar[str | None]("part", default=None)
_is_unwarned = ContextVar("is unwarned", default=False)


@contextlib.contextmanager
def about(part: str) -> Iterator[None]:
    """Begin the warnings that are logged within with `part`. Of nested calls the outermost counts."""
    token = _part.set(part if _part.get() is None else _part.get())
    try:
        yield
    finally:
        _part.reset(token)


@contextlib.contextmanager
def unwarned() -> Iterator[None]:
    """Drop the warnings that are logged within, for a run on data that the program has made itself."""
    token = _is_unwarned.set(True)
    try:
        yield
    finally:
        _is_unwarned.reset(token)


def merged(warnings: Iterable[str]) -> list[str]:
    """Give each warning once, also if both parts of the data give it."""
    told = dict.fromkeys(warnings)
    both = {each.removeprefix(TRAINING) for each in told if VALIDATION + each.removeprefix(TRAINING) in told}
    statements = ((each, each.removeprefix(TRAINING).removeprefix(VALIDATION)) for each in told)
    return list(dict.fromkeys(_BOTH + statement if statement in both else each for each, statement in statements))


def _name_part(record: logging.LogRecord) -> bool:
    if (part := _part.get()) is not None and record.levelno >= logging.WARNING:
        record.msg = f"{part}{record.msg}"
    return not (_is_unwarned.get() and record.levelno == logging.WARNING)


for _logger in package_loggers():
    _logger.addFilter(_name_part)
