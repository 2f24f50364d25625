"""A tagger that is fed one document piece by piece."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from longrnn.data.live_inputs import LiveInputs
from longrnn.document import Content, Span
from longrnn.errors import LongRNNError
from longrnn.files.parts import FoundBatch, Rows
from longrnn.runtime.live import LiveNetwork
from longrnn.system.forks import require_unforked
from longrnn.tasks.tag.live_decoder import LiveDecoder
from longrnn.tasks.tag.results import spans_in


class LiveTagger:
    """Takes each next piece of a document, and gives the spans that have become final."""

    def __init__(self, inputs: LiveInputs, network: LiveNetwork, decoder: LiveDecoder, labels: Sequence[str]) -> None:
        self._inputs = inputs
        self._network = network
        self._decoder = decoder
        self._labels = labels
        self._kinds: np.ndarray | None = None
        """Of the positions whose outputs have not come, if the input constrains the result."""

    def feed(self, content: Content | Rows) -> Iterator[FoundBatch]:
        """Check a piece at once, and tag it as its spans are taken. No batch is empty."""
        pieces = self._inputs.read(content)
        return (batch for inputs, kinds in pieces for batch in self._tagged(inputs, kinds))

    def close(self) -> Iterator[FoundBatch]:
        """End the document, and yield the spans that are left."""
        return self._decoded(self._network.close(), ended=True)

    def _tagged(self, inputs: np.ndarray, kinds: np.ndarray | None) -> Iterator[FoundBatch]:
        if kinds is not None:
            self._kinds = kinds if self._kinds is None else np.concatenate([self._kinds, kinds])
        return self._decoded(self._network.feed(inputs), ended=False)

    def _decoded(self, outputs: Iterator[np.ndarray], *, ended: bool) -> Iterator[FoundBatch]:
        for rows in outputs:
            kinds = None
            if self._kinds is not None:
                kinds = self._kinds[: len(rows)]
                self._kinds = self._kinds[len(rows) :]
            self._decoder.add(rows, kinds)
        yield from (FoundBatch(spans, 0, self._labels) for spans in self._decoder.spans(ended=ended) if len(spans))


class Stream:
    """One document that is tagged while it comes, in constant memory. `Model.stream` makes one.

    Offsets count from the stream's start, and spans come in the order that `Model.tag` gives. A model may have many
    streams at once, but only one thread at a time may use each.
    """

    def __init__(self, tagger: LiveTagger, lookahead: int) -> None:
        self.lookahead = lookahead
        """How many later positions must come before a position is decided. 0 if the model reads only forwards."""
        self._tagger: LiveTagger | None = tagger
        self._is_closed = False
        self._rest: list[Span] = []

    def feed(self, content: Content) -> list[Span]:
        """Add any amount of text, or of rows of numbers, and give the spans that have become final.

        A piece that is refused leaves the stream as it was.
        """
        if self._is_closed:
            raise LongRNNError("This stream is closed. For another document, make another with model.stream().")
        tagger = self._whole_tagger()
        batches = tagger.feed(content)
        self._tagger = None  # until this is through, since an interrupt would leave its parts out of step
        spans = [span for batch in batches for span in spans_in(batch)]
        self._tagger = tagger
        return spans

    def close(self) -> list[Span]:
        """End the document, and give the spans that have not been given. It may follow a `with` block."""
        self._end()
        spans = self._rest
        self._rest = []
        return spans

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self._end()

    def _end(self) -> None:
        if not self._is_closed:
            tagger = self._whole_tagger()
            self._tagger = None
            self._rest = [span for batch in tagger.close() for span in spans_in(batch)]
            self._is_closed = True

    def _whole_tagger(self) -> LiveTagger:
        require_unforked()
        if self._tagger is None:
            raise LongRNNError(
                "An earlier call on this stream was interrupted, or is still running in another thread, so its spans "
                "could be wrong. Make another with model.stream()."
            )
        return self._tagger
