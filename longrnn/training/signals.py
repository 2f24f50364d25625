"""Ctrl-C and SIGTERM, held back until the run can be saved, but for work that is safe to abandon."""

import contextlib
import inspect
import signal
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Self, TypeVar

T = TypeVar("T")
Handler = Callable[[int, FrameType | None], object] | int | None

_held = ContextVar[list[int] | None]("held", default=None)


class _Abandoned(BaseException):
    """Not an Exception, so that no library catches it on its way out."""


class Signals:
    """Holds back the first SIGINT or SIGTERM. A second one, or one that is ignored, acts as it would without this."""

    def __init__(self) -> None:
        self.number = 0
        self._abandoning = False
        self._previous: dict[int, Handler] = {}
        self._held = _held.get()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._previous[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            if signal.getsignal(number) == self._receive:  # and not one that a callback has set since
                signal.signal(number, handler)

    def attempt(self, work: Callable[[], T]) -> T | None:
        """Do work that changes nothing else, and give its result, or None if a signal has come or comes meanwhile."""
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
        if self._held is not None:
            self._held.append(number)
        self.__exit__()
        if self._abandoning:
            raise _Abandoned


@contextlib.contextmanager
def passing_on() -> Iterator[None]:
    """Afterwards, call the host program's handler for a signal that `Signals` held back within.

    Without such a handler, the error that ends the block stands for the signal. If the signal came too late to cause
    one, it takes its usual course now.
    """
    held: list[int] = []
    token = _held.set(held)
    finished = False
    try:
        yield
        finished = True
    finally:
        _held.reset(token)
        for number in held:
            handler = signal.getsignal(number)
            if callable(handler) and handler is not signal.default_int_handler:
                handler(number, inspect.currentframe())
            elif finished:
                signal.raise_signal(number)
