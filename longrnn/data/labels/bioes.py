"""BIOES, the scheme for spans of text and the default."""

from collections.abc import Iterator

from longrnn.data.labels.scheme import Arc, Scheme, bioes_arcs
from longrnn.files.scripts import BLANKS


class Bioes(Scheme):
    """Outside, then Begin, Inside, End and Single for each label. Touching spans of one label stay distinct."""

    name = "bioes"
    results = (*Scheme.results, "words")

    def blanks(self, *, words: bool) -> str | None:
        """Keep spans from cutting a word, where a word can have only one tag."""
        return BLANKS if words else None

    def _arcs(self) -> Iterator[Arc]:
        yield Arc("O")
        for index, label in enumerate(self.labels):
            yield from bioes_arcs(label, index, index + 1)
