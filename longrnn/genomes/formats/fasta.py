"""FASTA, in chunks, so that neither a record nor a line has to fit in memory."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from longrnn.errors import LongRNNError, quote
from longrnn.files.lines import LIMIT
from longrnn.files.parts import End

_NOT_SEQUENCE = re.compile(r"[^A-Za-z*.\- \t\n]")
_BLANKS = dict.fromkeys(map(ord, " \t\n"))


class _Heading(NamedTuple):
    """A header or a comment, with the number of its line."""

    line: int
    text: str


def read(chunks: Iterator[str], name: str, line: int = 1) -> Iterator[str | End]:
    """Each record's letters and its end. `chunks` have Unix newlines, and begin at `line`."""
    end = None
    for piece in _pieces(chunks, name, line):
        if isinstance(piece, str):
            if not end:
                raise LongRNNError(f"{name} begins with {quote(piece)}. FASTA begins with a line like >chr1.")
            yield piece
        elif piece.text.startswith(">"):
            if end:
                yield end
            if not (words := piece.text[1:].split(maxsplit=1)):
                raise LongRNNError(f"{name}, line {piece.line}: the record has no id. Write one after the >.")
            end = End(f"{name}, line {piece.line}", words[0], labelled=False)
    if not end:
        raise LongRNNError(f"{name} holds no sequence. Remove it, or check --format.")
    yield end


def _pieces(chunks: Iterator[str], name: str, line: int) -> Iterator[str | _Heading]:
    """Letters without blanks, and whole lines that begin with > or, as old comments do, with a semicolon."""
    held = ""
    line_start = True
    for chunk in chunks:
        text = held + chunk
        at = 0
        held = ""
        while at < len(text):
            odd = _NOT_SEQUENCE.search(text, at)
            stop = odd.start() if odd else len(text)
            if letters := text[at:stop].translate(_BLANKS):
                yield letters
            if tail := text[at:stop].rstrip(" \t"):
                line += tail.count("\n")
                line_start = tail.endswith("\n")
            if not odd:
                break
            if not (line_start and odd[0] in ">;"):
                hint = "Were two files joined without a line end?" if odd[0] == ">" else "Is this FASTA?"
                raise LongRNNError(f"{name}, line {line}: a sequence holds {quote(odd[0])}, not a letter. {hint}")
            if (at := text.find("\n", stop)) < 0:
                held = text[stop:]
                if len(held) > LIMIT:
                    raise LongRNNError(f"{name}, line {line}: the header is over {LIMIT:,} characters. Shorten it.")
                break
            yield _Heading(line, text[stop:at])
    if held:
        yield _Heading(line, held)
