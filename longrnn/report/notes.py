"""The package's notes and warnings on standard error.

They are shown by a filter, so the host program's handlers stay in place and get just the records that they would have.
Details of how the work is done wait for `--verbose`. Warnings about a run's data wait for its plan, so that one which
both the training and the validation data give is shown once.
"""

import contextlib
import logging
import re
import sys
import threading
from collections import Counter
from collections.abc import Iterator

from longrnn.data.warnings import merged, part_of
from longrnn.loggers import handlers_of, package_loggers
from longrnn.report.text import printable

_MOST_ALIKE = 3
_MOST_WAITING = 100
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
        self._waiting: list[str] = []
        self.verbose = False
        self.detailed_messages = _DETAILED_MESSAGES

    def begin(self) -> None:
        """Start showing records. Notes are let through too, unless the host has given `longrnn` a level."""
        with self._lock:
            self._users += 1
            if self._users > 1:
                return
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

    def take_waiting(self) -> list[str]:
        """Give the warnings about data that have not been shown, and forget them."""
        with self._lock:
            waiting = self._waiting
            self._waiting = []
        return waiting

    def _is_hidden(self, record: logging.LogRecord) -> bool:
        by_logger = record.levelno < logging.WARNING and record.name.startswith(_DETAILED_LOGGERS)
        return not self.verbose and bool(by_logger or re.search(self.detailed_messages, record.getMessage()))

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
        part = part_of(record)
        kind = (part or "") + message.removeprefix(part or "").partition(" ")[2]
        self._seen[kind] += 1
        if self._seen[kind] == _MOST_ALIKE:
            message += " Further messages like this one are not shown."
        if self._seen[kind] > _MOST_ALIKE:
            return
        if part is None:
            print(printable(f"Warning: {message}" if record.levelno >= logging.WARNING else message), file=sys.stderr)
            return
        self._waiting.append(message)
        if len(self._waiting) >= _MOST_WAITING:
            show_data_warnings()


_NOTES = _Notes()


@contextlib.contextmanager
def showing_log() -> Iterator[None]:
    """Show the package's notes and warnings on standard error, once each. Calls may nest, or overlap in threads."""
    _NOTES.begin()
    try:
        yield
    finally:
        _NOTES.end()
        show_data_warnings()


def show_data_warnings() -> None:
    """Show the warnings about a run's data that have waited for those about its other part."""
    for warning in merged(_NOTES.take_waiting()):
        print(printable(f"Warning: {warning}"), file=sys.stderr)


def show_details() -> None:
    """Show details too, until the outermost `showing_log` ends."""
    _NOTES.verbose = True


def shows_details() -> bool:
    """Say whether details are being shown."""
    return _NOTES.verbose


@contextlib.contextmanager
def as_details(pattern: str) -> Iterator[None]:
    """Take the messages in which a regular expression is found for details, even if they are warnings."""
    before = _NOTES.detailed_messages
    _NOTES.detailed_messages = f"{before}|{pattern}"
    try:
        yield
    finally:
        _NOTES.detailed_messages = before
