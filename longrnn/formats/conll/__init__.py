"""CoNLL columns: a token a line with its tag, and a blank line after each sentence."""

from longrnn.formats.conll.reader import read
from longrnn.formats.conll.recognition import has_tags
from longrnn.formats.conll.words import BLANKS
from longrnn.formats.conll.writer import write

__all__ = ["BLANKS", "has_tags", "read", "write"]
