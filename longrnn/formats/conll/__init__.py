"""CoNLL columns: a token a line with its tag, and a blank line after each sentence."""

from longrnn.formats.conll.reader import read
from longrnn.formats.conll.recognition import has_tags
from longrnn.formats.conll.rows import fields, is_comment
from longrnn.formats.conll.words import BLANKS
from longrnn.formats.conll.writer import write
from longrnn.formats.token_lists import PREFIXED as TAG

__all__ = ["BLANKS", "TAG", "fields", "has_tags", "is_comment", "read", "write"]
