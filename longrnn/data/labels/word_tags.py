"""The scheme for a plain tag on each word, such as its part of speech."""

from collections.abc import Iterator

from longrnn.data.labels.scheme import Arc, Scheme


class WordTags(Scheme):
    """A class for each tag, and O for a word that has none. Positions are words, and each is a span by itself."""

    name = "word_tags"
    noun = "a tag for each word"
    plain_tags = True
    results = (*Scheme.results, "words", "sentences")

    def _arcs(self) -> Iterator[Arc]:
        yield Arc("O")
        for index, label in enumerate(self.labels):
            yield Arc(label, label=index, opens=True, closes=True)
