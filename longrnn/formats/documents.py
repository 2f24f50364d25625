"""`Document`s as parts."""

from collections.abc import Iterable, Iterator

import numpy as np

from longrnn.config import Reading
from longrnn.document import Content, Document, Span
from longrnn.errors import LongRNNError, quote
from longrnn.format_table import FORMATS
from longrnn.formats.genome import span_genes
from longrnn.formats.parts import End, Opening, Part, RawSpans, Rows
from longrnn.formats.table import tables

_CHUNK = 1 << 18


def read(document: Document, number: int, reading: Reading, *, with_spans: bool) -> Iterator[Part]:
    """Read one `Document`. `number` names it in messages, and is its id if it has none."""
    place = f"document {number}" + ("" if document.id is None else f" ({quote(document.id)})")
    content = document.content
    by_row = with_spans and document.target is not None
    yield Opening(place, FORMATS["targets" if by_row else "documents"])
    if isinstance(content, str):
        yield from (content[start : start + _CHUNK] for start in range(0, len(content), _CHUNK))
    else:
        yield from _rows(content, place)
    if by_row:
        yield RawSpans(place, _runs(document, place, reading))
    elif with_spans and document.spans is not None:
        spans = list(document.spans) if isinstance(document.spans, Iterable) else None
        if spans is None or not all(isinstance(span, Span) for span in spans):
            raise LongRNNError(f"{place}: the spans are {quote(document.spans)}. Give a list of longrnn.Span objects.")
        yield RawSpans(place, [(span.start, span.end, span.label) for span in spans])
        genes = span_genes.SpanGenes()
        for span in spans:
            if span.label in span_genes.LABELS:
                genes.add(span.start, span.end, span.label, span.gene)
        yield from genes.parts(place)
    labelled = by_row or (with_spans and document.spans is not None)
    yield End(place, number if document.id is None else document.id, labelled)


def _rows(content: Content, place: str) -> Iterator[Rows]:
    try:
        values = np.asarray(content)
        if np.ma.isMaskedArray(content):
            values = np.ma.filled(np.ma.asarray(content, np.float64), np.nan)
    except (ValueError, TypeError, RuntimeError):
        values = np.array(None)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise LongRNNError(
            f"{place}: the content is a {type(content).__name__} of {values.dtype} in the shape {values.shape}. "
            "It must be a str, or numbers as [position, feature]."
        )
    values = values[:, None] if values.ndim == 1 else values
    names = list(map(str, content.columns)) if hasattr(content, "columns") else None  # a data frame's
    size = max(1, _CHUNK // values.shape[1])
    for start in range(0, len(values), size):
        yield Rows(f"{place}, from row {start}", values[start : start + size], names)


def _runs(document: Document, place: str, reading: Reading) -> list[tuple[int, int, str]]:
    target = np.asarray(document.target, object)
    if document.spans is not None or target.shape != (len(document.content),):
        raise LongRNNError(
            f"{place}: the target is {quote(document.target)}. Give either spans, or a target with a label for each "
            f"of the {len(document.content):,} positions."
        )
    missing = tables.missing_labels(reading)
    labels = [tables.label_of(tables.text_of(value), missing) for value in target]
    return [run for run in tables.runs(labels) if run[2]]
