"""CoNLL-U: as raw text with its tokens and sentences, or as words with the tags of one column."""

from longrnn.text.formats.conllu.reader import read
from longrnn.text.formats.conllu.writer import write

__all__ = ["read", "write"]
