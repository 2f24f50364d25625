"""CoNLL columns: a token a line with its tag, and a blank line after each sentence."""

from longrnn.text.formats.conll.reader import read
from longrnn.text.formats.conll.recognition import has_tags
from longrnn.text.formats.conll.writer import write

__all__ = ["has_tags", "read", "write"]
