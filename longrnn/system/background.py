"""Work that one other thread does, in the order in which it is given."""

import collections
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Background:
    """A thread and its queue. Once some work has failed, none of the later is done, and every wait raises its error."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)
        self._pending = collections.deque[Future[None]]()
        self._error: BaseException | None = None

    def submit(self, work: Callable[[], None]) -> None:
        """Queue some work."""
        while self._pending and self._pending[0].done():
            self._pending.popleft()
        self._pending.append(self._thread.submit(self._attempt, work))

    def wait(self, but: int = 0) -> None:
        """Wait until all the work is done, `but` for so many of the latest pieces."""
        while len(self._pending) > but:
            self._pending[0].result()
            self._pending.popleft()
        self.check()

    def check(self) -> None:
        """Raise the error of any work that has failed so far, without waiting."""
        if self._error:
            raise self._error

    def close(self) -> None:
        """Wait for all the work, and end the thread."""
        self._thread.shutdown()
        self.wait()

    def _attempt(self, work: Callable[[], None]) -> None:
        if not self._error:
            try:
                work()
            except BaseException as error:
                self._error = error
