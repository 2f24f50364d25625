"""BIOES, the scheme for spans of text and the default."""

from collections.abc import Iterator

from longrnn.data.labels.codec import Arc, Codec, bioes_arcs
from longrnn.data.labels.scheme import RESULTS, Scheme


class Bioes(Codec):
    """Outside, then Begin, Inside, End and Single for each label. Touching spans of one label stay distinct."""

    scheme = Scheme("bioes", results=(*RESULTS, "words"), heeds_blanks="in words")

    def arcs(self) -> Iterator[Arc]:
        """Give each label a state of its own for the inside of its spans."""
        yield Arc("O")
        for index, label in enumerate(self.labels):
            yield from bioes_arcs(label, index, index + 1)
