"""The scheme for a plain tag on each word, such as its part of speech."""

from collections.abc import Iterator

from longrnn.data.labels.codec import Arc, Codec
from longrnn.data.labels.scheme import RESULTS, Scheme


class WordTags(Codec):
    """Positions are words, and each is a span by itself."""

    scheme = Scheme("word_tags", "a tag for each word", results=(*RESULTS, "words", "sentences"), plain_tags=True)

    def arcs(self) -> Iterator[Arc]:
        """Give O for a word that has no tag, and a class for each tag."""
        yield Arc("O")
        for index, label in enumerate(self.labels):
            yield Arc(label, label=index, opens=True, closes=True)
