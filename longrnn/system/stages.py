"""Long work says here what it is doing, for a progress bar. If nobody watches, that does nothing."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

Watcher = Callable[[str, float | None], None]

_watcher = ContextVar[Watcher | None]("watcher", default=None)


def stage(name: str, share_done: float | None = None) -> None:
    """Tell the watcher, if there is one, what is being done and how much of it is."""
    if watcher := _watcher.get():
        watcher(name, share_done)


@contextlib.contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Send the stages of the work within to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
