"""The package's notes and warnings on standard error.

They are shown by a filter, so the host program's handlers stay in place and get just the records that they would have.
Details of how the work is done wait for `--verbose`.
"""

import contextlib
import logging
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterator

from longrnn.data.warnings import TRAINING, VALIDATION
from longrnn.loggers import handlers_of, package_loggers
from longrnn.report.text import printable

_MOST_ALIKE = 3
_DETAILED_LOGGERS = ("longrnn.kernels.", "longrnn.stitch.")
"""The notes of these are details. Their warnings are not."""
_DETAILED_MESSAGES = "^(Seams|Kernel:) "


class _Notes(logging.Filter):
    """Shows records while anyone asks for that, unless one of the host's handlers does."""

    def __init__(self) -> None:
        super().__init__()
        self._package = logging.getLogger("longrnn")
        self._lock = threading.Lock()
        self._users = 0
        self._lowered = False
        self._seen = Counter[str]()
        self._streams: tuple[object, ...] = ()
        self.verbose = False
        self._details = _DETAILED_MESSAGES

    def begin(self, verbose: bool, expected: str) -> None:
        """Start showing records. Notes are let through too, unless the host has given `longrnn` a level."""
        with self._lock:
            self._users += 1
            if self._users > 1:
                return
            self.verbose = verbose
            self._details = f"{_DETAILED_MESSAGES}|{expected}" if expected else _DETAILED_MESSAGES
            self._seen.clear()
            self._streams = (sys.stderr, sys.stdout, sys.__stderr__, sys.__stdout__)  # before a bar stands in for them
            self._lowered = not self._package.level and logging.root.level > logging.INFO
            if self._lowered:
                self._package.setLevel(logging.INFO)
            for logger in package_loggers():
                logger.addFilter(self)

    def end(self) -> None:
        """Undo one `begin`. A level that was set meanwhile stays."""
        with self._lock:
            self._users -= 1
            if self._users:
                return
            self.verbose = False
            if self._lowered and self._package.level == logging.INFO:
                self._package.setLevel(logging.NOTSET)
            for logger in package_loggers():
                logger.removeFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        """Show the record if no handler will, and say whether any is to get it."""
        found = handlers_of(record) if self._host_wants(record) else ()
        handlers = [
            each for each in found if record.levelno >= each.level and not isinstance(each, logging.NullHandler)
        ]
        if record.levelno >= logging.INFO and not self._is_hidden(record) and not any(map(self._prints, handlers)):
            self._show(record)
        return bool(handlers)

    def _is_hidden(self, record: logging.LogRecord) -> bool:
        by_logger = record.levelno < logging.WARNING and record.name.startswith(_DETAILED_LOGGERS)
        return not self.verbose and bool(by_logger or re.search(self._details, record.getMessage()))

    def _host_wants(self, record: logging.LogRecord) -> bool:
        if not self._lowered or self._package.level != logging.INFO:
            return True
        logger = logging.getLogger(record.name)
        while not logger.level and logger.parent:
            logger = logger.parent
        return logger is not self._package or record.levelno >= logging.root.level

    def _prints(self, handler: logging.Handler) -> bool:
        """Whether a handler of the standard library, absl or rich writes where notes would be seen."""
        handler = getattr(handler, "python_handler", handler)
        stream = getattr(handler, "stream", None) or getattr(getattr(handler, "console", None), "file", None)
        return stream is not None and stream in (*self._streams, sys.stderr, sys.stdout)

    def _show(self, record: logging.LogRecord) -> None:
        """Print a record, unless too many have differed from it only in the file name that they begin with."""
        message = record.getMessage()
        kind = message.removeprefix(TRAINING).removeprefix(VALIDATION).partition(" ")[2]
        self._seen[kind] += 1
        if self._seen[kind] == _MOST_ALIKE:
            message += " Further messages like this one are not shown."
        if self._seen[kind] <= _MOST_ALIKE:
            print(printable(f"Warning: {message}" if record.levelno >= logging.WARNING else message), file=sys.stderr)


_NOTES = _Notes()


@contextlib.contextmanager
def showing_log(*, verbose: bool = False, expected: str = "") -> Iterator[None]:
    """Show the package's notes and warnings on standard error. Calls may nest, and the outermost one's options count.

    `verbose` shows the details too, among which are the messages that the regular expression `expected` finds.
    """
    _NOTES.begin(verbose, expected)
    try:
        yield
    finally:
        _NOTES.end()


def shows_details() -> bool:
    """Say whether details are being shown."""
    return _NOTES.verbose
