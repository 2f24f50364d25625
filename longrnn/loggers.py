"""The package's loggers, and the handlers that the host program has for their records."""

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
