"""A tagger whose positions are words: from a text to its words, and from their spans back to the text."""

import functools
import logging
from collections.abc import Container, Generator, Iterable, Iterator

from longrnn.config import Config
from longrnn.data.corpus import Corpus
from longrnn.data.labels import scheme_named
from longrnn.data.labels.track import Track
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError
from longrnn.files.parts import FoundBatch, Tagged
from longrnn.settings import Values
from longrnn.tasks.tag.positions import Positions
from longrnn.tasks.tag.worst_errors import WorstErrors
from longrnn.text.words.corpus import WordCorpus
from longrnn.text.words.defaults import for_words, reads_words
from longrnn.text.words.encoder import Words

log = logging.getLogger(__name__)


class WordPositions(Positions):
    """The words that a text's files give, or else those that it is split into."""

    def defaults(self, config: Config, given: Values, data: RawCorpus) -> Values | None:
        """Choose words if the tags or the vectors are a word's."""
        if data.features or not reads_words(config, given, data):
            return None
        return scheme_named(data.scheme).defaults or for_words(config, given, data)

    def of(self, raw: RawCorpus) -> RawCorpus:
        """Give each word a position. Numbers are left for the encoder to refuse."""
        return raw if raw.features else WordCorpus.of(raw, self._known)

    def labelled(self, raw: RawCorpus, part: str, *, for_scoring: bool = False) -> RawCorpus:
        """Give each word a position, and refuse to learn labels that are not of words."""
        scheme = scheme_named(raw.scheme)
        if scheme.outer_label:
            raise LongRNNError(
                f"{raw.place} and on: {scheme.noun} are found in characters, so --unit word would be given the answer. "
                "To tag its words, name their column, as in --label-column upos."
            )
        if "words" not in scheme.results and not for_scoring:
            raise LongRNNError(f"{raw.place} and on: this is no text with words. Drop --unit word.")
        return labelled_words(raw, part, self._known, for_scoring=for_scoring)

    def restored(self, documents: Iterator[Tagged], corpus: RawCorpus) -> Iterator[Tagged]:
        """Give each document its text, and spans that count its code points."""
        return in_text(documents, corpus) if isinstance(corpus, WordCorpus) else documents

    def worst(self, corpus: Corpus, track: Track) -> WorstErrors:
        """Make what notes the worst excerpts, as words."""
        assert isinstance(self.encoder, Words)
        return WorstErrors(corpus, track, self.encoder.shown)

    @functools.cached_property
    def _known(self) -> set[str]:
        """The forms that the model has learned, in small letters."""
        return set(filter(None, self.encoder.spec.symbols)) if self.encoder else set()


def labelled_words(text: RawCorpus, part: str, known: Container[str] = (), *, for_scoring: bool = False) -> WordCorpus:
    """Give labelled text a position for each word, and warn of spans that do not fit. `part` names it in warnings."""
    if text.features:
        raise LongRNNError(f"{text.place} and on: this is numbers, and a tagger with --unit word reads text.")
    words = WordCorpus.of(text, known, for_scoring=for_scoring)
    if not words.positions:
        raise LongRNNError(f"{text.place} and on: the {part} has nothing but blanks, so it has no word to tag.")
    if words.widened:
        fate = "count as misses" if for_scoring else "are widened to whole words"
        log.warning(
            f"Spans of the {part} that do not begin and end with words, and {fate}: {words.widened:,} of "
            f"{text.spans:,}. A model with --unit char can find them."
        )
    if words.lost:
        log.warning(f"Spans of the {part} that have no word to themselves, and are left out: {words.lost:,}.")
    return words


def in_text(documents: Iterable[Tagged], words: WordCorpus) -> Generator[Tagged, None, None]:
    """Give each tagged document of words its text, and spans that count its code points."""
    text = words.text

    def content(origin: int, start: int, stop: int) -> Iterator[str]:
        return text.read(origin + start, origin + stop)

    def moved(batches: Iterable[FoundBatch], origin: int) -> Iterator[FoundBatch]:
        return (FoundBatch(words.in_code_points(batch.rows), origin, batch.labels) for batch in batches)

    for document, (origin, stop) in zip(documents, text.document_ranges(), strict=True):
        yield document._replace(
            length=stop - origin, content=functools.partial(content, origin), spans=moved(document.spans, origin)
        )
