"""Ctrl-C and SIGTERM, held back until the run can be saved, but for work that is safe to abandon."""

import contextlib
import signal
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar

T = TypeVar("T")


class _Abandoned(BaseException):
    """Not an Exception, so that no library catches it on its way out."""


class Signals:
    """A second signal acts as it would have without this."""

    def __init__(self) -> None:
        self.number = 0
        self._abandoning = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is not None:
                    self._previous[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def attempt(self, work: Callable[[], T]) -> T | None:
        """The result of work that changes nothing else, or None if a signal has come or comes meanwhile."""
        with contextlib.suppress(_Abandoned):
            try:
                self._abandoning = True
                return None if self.number else work()
            except Exception:
                if not self.number:  # native code may have turned the interruption into an error of its own
                    raise
            finally:
                self._abandoning = False
        return None

    def _receive(self, number: int, _: object) -> None:
        self.number = number
        self.__exit__()
        if self._abandoning:
            raise _Abandoned
