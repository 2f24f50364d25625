"""The task of a run that names none, as its settings and its first documents show it."""

import copy
import itertools
import os
from collections.abc import Iterable, Sized
from typing import Any

from longrnn import registry
from longrnn.config import Config
from longrnn.document import Document
from longrnn.files.documents import is_tokens
from longrnn.files.sources import Sources
from longrnn.storage.model_folder import Stored
from longrnn.tasks.base import task_named

_MOST_DOCUMENTS = 256
_MOST_POSITIONS = 1 << 16


def with_task(data: Sources, given: dict[str, Any]) -> tuple[Sources, dict[str, Any]]:
    """Add `task` to the settings if one recognises the data. Use the data that this gives: it has looked into it."""
    if "task" in given:
        return data, given
    sample = [data] if isinstance(data, Document) else []
    if isinstance(data, Iterable) and not isinstance(data, str | bytes | os.PathLike | dict):
        rest = iter(data)
        first = _first_sources(rest)
        sample = [source for source in first if isinstance(source, Document)]
        if not isinstance(data, list | tuple):  # which can be read again
            data = itertools.chain(first, rest)
    sample = [document for document in sample if not is_tokens(document.content)]  # whose targets are always tags
    for name in registry.tasks():
        if task_named(name).recognises(given, sample):
            return data, given | {"task": name}
    return data, given


def claimed(data: Any, config: Config, given: dict[str, Any], base: Stored | None) -> dict[str, Any]:
    """Give the setting `task` if the run names none, and one claims the raw data that the default task has read."""
    names = () if "task" in given else registry.tasks()
    return next(({"task": name} for name in names if task_named(name).claims(data, config, given, base)), {})


def _first_sources(sources: Iterable[Any]) -> list[Any]:
    """Take sources for as long as they are documents with targets, up to a sample's worth."""
    first = []
    positions = 0
    for source in itertools.islice(sources, _MOST_DOCUMENTS):
        first.append(source)
        if not (isinstance(source, Document) and source.target is not None and isinstance(source.content, Sized)):
            break
        positions += len(source.content)
        if positions >= _MOST_POSITIONS:
            break
        first[-1] = copy.deepcopy(source)  # a generator may fill the same arrays again
    return first
