"""Warnings about a run's data. Each says which part it is about, and one that both parts give is told once."""

import contextlib
import logging
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from longrnn.loggers import package_loggers

TRAINING = "Training data: "
VALIDATION = "Validation data: "
EITHER = ""
"""For work whose warnings name their part themselves."""

_BOTH = "Training and validation data: "
_EXAMPLE = " The first is "
_PART = re.compile(r"\b(?:training|(validation))\b", re.IGNORECASE)
_PARTICULARS = re.compile(
    r"^[^\s:,]*[./][^\s:,]+(?:, line [\d,]*\d)?"  # the place that a warning begins with
    r"|(?<= )\d+(?:[.,]\d+)*%?(?: of [\d,]*\d)?(?=[\s.,:]|$)"  # a count or a share
)

_part = ContextVar[str | None]("part", default=None)


@contextlib.contextmanager
def about(part: str) -> Iterator[None]:
    """Begin the warnings that are logged within with `part`. Of nested calls the outermost counts."""
    token = _part.set(part if _part.get() is None else _part.get())
    try:
        yield
    finally:
        _part.reset(token)


def part_of(record: logging.LogRecord) -> str | None:
    """Give the part that was put before a record's message, or None if it is no warning about a run's data."""
    return getattr(record, "data_part", None)


def merged(warnings: Iterable[str]) -> list[str]:
    """Fold each warning about validation data into one about training data that differs only in place and numbers."""
    warnings = list(dict.fromkeys(warnings))
    of_training = {_flaw(each): each for each in warnings if _PART.search(each) and not _is_of_validation(each)}
    twins: dict[str, list[str]] = {}
    for warning in warnings:
        first = of_training.get(_flaw(warning), warning) if _is_of_validation(warning) else warning
        twins.setdefault(first, []).extend([warning] * (first != warning))
    return [_with_twins(warning, others) for warning, others in twins.items()]


def _is_of_validation(warning: str) -> bool:
    return bool((match := _PART.search(warning)) and match[1])


def _statement(warning: str) -> str:
    """Give a warning without its part and its example."""
    return warning.removeprefix(TRAINING).removeprefix(VALIDATION).partition(_EXAMPLE)[0]


def _flaw(warning: str) -> str:
    return _PART.sub("", _PARTICULARS.sub("", _statement(warning)))


def _with_twins(warning: str, twins: list[str]) -> str:
    if not twins:
        return warning
    differences = "; ".join(filter(None, (_difference(warning, twin) for twin in twins)))
    if not differences and warning.startswith(TRAINING):
        return _BOTH + warning.removeprefix(TRAINING)
    return f"{warning} Likewise in the validation data{f' ({differences})' if differences else ''}."


def _difference(warning: str, twin: str) -> str:
    """Give the place, the numbers and the example of `twin`, where they are not those of `warning`."""
    pairs = zip(*(_PARTICULARS.findall(_statement(each)) for each in (warning, twin)), strict=False)
    differing = [theirs for ours, theirs in pairs if ours != theirs]
    if (example := twin.partition(_EXAMPLE)[2]) and not warning.endswith(_EXAMPLE + example):
        differing.append(f"the first is {example.removesuffix('.')}")
    return ", ".join(differing)


def _name_part(record: logging.LogRecord) -> bool:
    if (part := _part.get()) is not None and record.levelno >= logging.WARNING:
        record.msg = f"{part}{record.msg}"
        record.data_part = part
    return True


for _logger in package_loggers():
    _logger.addFilter(_name_part)
