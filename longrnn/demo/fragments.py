"""Documents cut up, as they are by tools that cannot take them whole."""

from collections.abc import Iterator

from longrnn.document import Document, Span


def cut(document: Document, length: int) -> Iterator[Document]:
    """Cut a document into consecutive fragments, each with its share of the spans that it cuts through."""
    spans: list[list[Span]] = [[] for _ in range(0, len(document.content), length)]
    for span in document.spans or ():
        for index in range(span.start // length, (span.end - 1) // length + 1):
            origin = index * length
            spans[index].append(Span(max(span.start - origin, 0), min(span.end - origin, length), span.label))
    for index, found in enumerate(spans):
        yield Document(document.content[index * length : (index + 1) * length], found)
