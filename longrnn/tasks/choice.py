"""The task of a run that names none, as its settings and its data show it."""

import copy
import itertools
import os
from collections.abc import Iterable, Sequence, Sized
from typing import NamedTuple

from longrnn import registry
from longrnn.document import Document
from longrnn.files.documents import is_tokens
from longrnn.files.sources import Source, Sources
from longrnn.settings import Values
from longrnn.storage.model_folder import Stored
from longrnn.tasks.base import Raw

_MOST_DOCUMENTS = 256
_MOST_POSITIONS = 1 << 16


class Clues(NamedTuple):
    """What is known of a run that names no task."""

    given: Values
    sample: Sequence[Document] = ()
    """Its first documents, if they are no files."""
    base: Stored | None = None
    """The model of `--init-from`."""
    data: Raw | None = None
    """Its training data, once the default task has read that."""


def with_task(clues: Clues) -> dict[str, object]:
    """Give the run's settings, with the first task that claims it, unless they name one."""
    claims = {} if "task" in clues.given else {name: entry.claims for name, entry in registry.tasks().items()}
    chosen = ({"task": name} for name, test in claims.items() if test and registry.load(test)(clues))
    return {**clues.given, **next(chosen, {})}


def sampled(data: Sources) -> tuple[Sources, list[Document]]:
    """Give the first documents that may have numbers as targets. Use the data that this gives in place of `data`."""
    sample = [data] if isinstance(data, Document) else []
    if isinstance(data, Iterable) and not isinstance(data, str | bytes | os.PathLike | dict):
        rest = iter(data)
        first = _first_sources(rest)
        sample = [source for source in first if isinstance(source, Document)]
        if not isinstance(data, list | tuple):  # which can be read again
            data = itertools.chain(first, rest)
    return data, [document for document in sample if not is_tokens(document.content)]


def _first_sources(sources: Iterable[Source]) -> list[Source]:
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
