"""The task of a run that names none, as its settings and its data show it."""

import copy
import itertools
import os
from collections.abc import Iterable, Sequence, Sized
from typing import NamedTuple

from longrnn import registry
from longrnn.config import USUAL_POOLING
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
    shows_labels: bool = False
    """Whether a look at its files has found a label for each document."""

    @property
    def by_document(self) -> bool:
        """Whether anything says that each document has one label as a whole."""
        is_set = (
            self.given.get("pooling") or self.given.get("text_column") or (self.base and self.base.architecture.pooling)
        )
        first = next(filter(_is_annotated, self.sample), None)
        return bool(self.shows_labels or is_set or (first and first.spans is None and first.target is None))


def with_task(clues: Clues) -> dict[str, object]:
    """Give the run's settings, with the first task that claims it unless they name one, in the form that does."""
    named = clues.given.get("task")
    for name, entry in registry.tasks().items():
        form = entry.by_document
        if named in (None, name) and form and form.claims and registry.load(form.claims)(clues):
            pooling = clues.given.get("pooling") or (clues.base and clues.base.architecture.pooling) or USUAL_POOLING
            return {**clues.given, "task": name, "pooling": pooling}
        if named is None and entry.claims and registry.load(entry.claims)(clues):
            return {**clues.given, "task": name}
    return dict(clues.given)


def sampled(data: Sources) -> tuple[Sources, list[Document]]:
    """Give the first documents, as far as they may show the task. Use the data that this gives in place of `data`."""
    sample = [data] if isinstance(data, Document) else []
    if isinstance(data, Iterable) and not isinstance(data, str | bytes | os.PathLike | dict):
        rest = iter(data)
        first = _first_sources(rest)
        sample = [source for source in first if isinstance(source, Document)]
        if not isinstance(data, list | tuple):  # which can be read again
            data = itertools.chain(first, rest)
    return data, [document for document in sample if document.target is None or not is_tokens(document.content)]


def _first_sources(sources: Iterable[Source]) -> list[Source]:
    """Take sources for as long as they are documents with targets or with nothing, up to a sample's worth."""
    first = []
    positions = 0
    for source in itertools.islice(sources, _MOST_DOCUMENTS):
        first.append(source)
        if not (isinstance(source, Document) and isinstance(source.content, Sized)):
            break
        if source.target is None and _is_annotated(source):
            break
        positions += len(source.content)
        if positions >= _MOST_POSITIONS:
            break
        first[-1] = copy.deepcopy(source)  # a generator may fill the same arrays again
    return first


def _is_annotated(document: Document) -> bool:
    return any(each is not None for each in (document.spans, document.target, document.label))
