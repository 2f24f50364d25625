"""The package's loggers, and the handlers that the host program has for their records."""

import contextlib
import functools
import logging
from collections.abc import Iterator
from pathlib import Path


@functools.cache
def package_loggers() -> list[logging.Logger]:
    """List the logger of each module, imported or not. A filter on `longrnn` itself would not see their records."""
    package = Path(__file__).parent
    modules = (path.relative_to(package.parent).with_suffix("") for path in package.rglob("*.py"))
    return [logging.getLogger(".".join(module.parts)) for module in modules if not module.name.startswith("__")]


def handlers_of(record: logging.LogRecord) -> Iterator[logging.Handler]:
    """Yield the handlers on a record's way up, in order."""
    logger: logging.Logger | None = logging.getLogger(record.name)
    while logger:
        yield from tuple(logger.handlers)
        logger = logger.parent if logger.propagate else None


class _Placeholder(logging.NullHandler):
    """A handler for the root logger, with which records go where they would if it had none."""

    def handle(self, record: logging.LogRecord) -> bool:
        """Pass the record to logging's last resort, unless it has met a handler."""
        resort = logging.lastResort
        if resort and record.levelno >= resort.level and list(handlers_of(record)) == [self]:
            resort.handle(record)
        return True


@contextlib.contextmanager
def keeping_root_bare() -> Iterator[None]:
    """Keep absl from calling `logging.basicConfig`, as it does whenever it logs while the root logger has no handler.

    After that call, the host program's own would do nothing.
    """
    placeholder = _Placeholder()
    logging.root.addHandler(placeholder)
    try:
        yield
    finally:
        logging.root.removeHandler(placeholder)
