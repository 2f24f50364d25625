"""An iterator that works ahead of its consumer, in a thread.

The consumer stays in the caller's thread, so signals reach it as usual, even while it waits on a pipe. When it stops
early, the thread gives up its item at the next `stop_if_abandoned`, and is waited for.
"""

import collections
import contextvars
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_abandoned = contextvars.ContextVar[threading.Event | None]("abandoned", default=None)


class _Abandoned(Exception):
    """Unwinds work whose result nobody will ask for."""


def ahead(items: Iterator[T], depth: int = 1) -> Generator[T, None, None]:
    """Yield the same items, with up to `depth` more made while one is in use.

    No item may be None. The first is made in the caller's thread. An error is raised where its item would have come.
    Close the generator to stop early.
    """
    abandoned = threading.Event()
    context = contextvars.copy_context()  # for the progress bar
    context.run(_abandoned.set, abandoned)

    def make() -> T | None:
        return next(items, None)

    item = make()
    thread = ThreadPoolExecutor(1, "longrnn-ahead")
    coming = collections.deque[Future[T | None]]()
    try:
        while item is not None:
            while len(coming) < depth:
                coming.append(thread.submit(context.run, make))
            yield item
            item = coming.popleft().result()
    finally:
        abandoned.set()
        thread.shutdown(cancel_futures=True)


def stop_if_abandoned() -> None:
    """End the making of an item that `ahead`'s consumer no longer wants. In any other thread this does nothing."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise _Abandoned
