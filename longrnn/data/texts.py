"""Documents that are in memory already, as a raw corpus. For plain strings, that takes no work for each."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from longrnn.config import Reading
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.read import read_inputs
from longrnn.document import Document
from longrnn.files.documents import place_of
from longrnn.system.column import CHUNK, DerivedColumn


def as_document(content: Any) -> Document:
    """Wrap a text, tokens or numbers in a `Document`, unless they are one."""
    return content if isinstance(content, Document) else Document(content)


def read_documents(documents: Sequence[Document], reading: Reading) -> RawCorpus:
    """Read the content of at least one document. Their ids and spans may be left out."""
    texts = [document.content for document in documents]
    are_plain = all(isinstance(each.content, str) and each.features is None for each in documents)
    if not are_plain or (len(texts) > 1 and sum(map(len, texts)) > CHUNK):
        return read_inputs(documents, reading)
    joined = "".join(texts)  # which does not copy a single text
    raw = RawCorpus(DerivedColumn("<u4", (), len(joined), lambda start, stop: code_points(joined[start:stop])))
    raw.offsets.append(list(itertools.accumulate(map(len, texts))))
    raw.place = place_of(documents[0], 1)
    return raw


def code_points(text: str) -> np.ndarray:
    """Give a text as the content of a raw corpus."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
