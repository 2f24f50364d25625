"""The package's notes and warnings on standard error."""

import contextlib
import logging
import sys
from collections import Counter
from collections.abc import Iterator

from longrnn.report.text import printable

_MOST_ALIKE = 3


class _Handler(logging.Handler):
    """A folder of files may give the same message for each, which differs only in the name that it begins with."""

    def __init__(self) -> None:
        super().__init__()
        self._seen = Counter[str]()

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " * (record.levelno >= logging.WARNING)
        message = printable(record.getMessage())
        self._seen[kind := message.partition(" ")[2]] += 1
        if self._seen[kind] <= _MOST_ALIKE:
            rest = " Further messages like this one are not shown." * (self._seen[kind] == _MOST_ALIKE)
            print(prefix + message + rest, file=sys.stderr)


@contextlib.contextmanager
def showing_log() -> Iterator[None]:
    """Show them here, and nowhere else. It may be nested."""
    logger = logging.getLogger("longrnn")
    handlers = logger.handlers
    level = logger.level
    propagate = logger.propagate
    logger.handlers = [_Handler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers = handlers
        logger.propagate = propagate
        logger.setLevel(level)
