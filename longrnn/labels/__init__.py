"""The label schemes, which turn spans into one class a position. A new one is a file of its own, and a line here."""

import functools

from longrnn import registry
from longrnn.labels.scheme import Scheme

SCHEMES = {
    "bioes": "longrnn.labels.bioes:Bioes",
    "columns": "longrnn.labels.columns:Columns",
    "genes": "longrnn.labels.genes:Genes",
    "tokens": "longrnn.labels.tokens:Tokens",
    "rows": "longrnn.labels.rows:Rows",
    "runs": "longrnn.labels.rows:Runs",
    "tags": "longrnn.labels.tags:Tags",
    "tracks": "longrnn.labels.tracks:Tracks",
    "word_tags": "longrnn.labels.word_tags:WordTags",
}
"""Subclasses of `Scheme`, by the names that formats call for and that models store."""


@functools.cache
def scheme_named(name: str) -> type[Scheme]:
    """Import the scheme of that name. It raises KeyError if there is none."""
    return registry.load(SCHEMES[name])
