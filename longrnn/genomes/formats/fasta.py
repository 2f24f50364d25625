"""FASTA, in chunks, so that neither a record nor a line has to fit in memory."""

import itertools
import re
from collections.abc import Iterator

from longrnn.errors import LongRNNError, quote
from longrnn.files.lines import LIMIT, unix_newlines
from longrnn.files.parts import End

_HEADING = re.compile(r"\n[ \t]*+([>;].*)")
"""A header or, as old files have them, a comment."""
_UNFINISHED = re.compile(r"\n[ \t]*+([>;].*)?")
_NOT_SEQUENCE = re.compile(r"[^A-Za-z*.\- \t\n]")
_BLANKS = dict.fromkeys(map(ord, " \t\n"))


def read(chunks: Iterator[str], name: str, line: int = 1) -> Iterator[str | End]:
    """Give each record's letters and its end. `chunks` begin at `line`."""
    for piece in bodies(chunks, name, line):
        if isinstance(piece, End):
            yield piece
            continue
        line, text = piece
        if odd := _NOT_SEQUENCE.search(text):
            line += text.count("\n", 0, odd.start())
            hint = "Were two files joined without a line end?" if odd[0] == ">" else "Is this FASTA?"
            raise LongRNNError(f"{name}, line {line}: a sequence holds {quote(odd[0])}, not a letter. {hint}")
        if letters := text.translate(_BLANKS):
            yield letters


def bodies(chunks: Iterator[str], name: str, line: int = 1) -> Iterator[tuple[int, str] | End]:
    """Give the text under each header in pieces, each with the line on which it begins, and then the record's end."""
    end = None
    held = "\n"
    line -= 1
    for chunk in itertools.chain(unix_newlines(chunks), ["\n"]):
        text = held + chunk
        unfinished = _UNFINISHED.fullmatch(text, max(0, text.rfind("\n")))
        held = unfinished[0] if unfinished else ""
        pieces = _HEADING.split(text.removesuffix(held))
        for body, heading in itertools.zip_longest(pieces[::2], pieces[1::2], fillvalue=""):
            if end:
                yield line, body
            elif body.strip():
                raise LongRNNError(f"{name} begins with {quote(body.strip())}. FASTA begins with a line like >chr1.")
            line += body.count("\n") + bool(heading)
            if heading.startswith(">"):
                if end:
                    yield end
                if not (words := heading[1:].split(maxsplit=1)):
                    raise LongRNNError(f"{name}, line {line}: the record has no id. Write one after the >.")
                end = End(f"{name}, line {line}", words[0], labelled=False)
        if len(held) > LIMIT:
            raise LongRNNError(f"{name}, line {line + 1}: the header is over {LIMIT:,} characters. Shorten it.")
    if not end:
        raise LongRNNError(f"{name} holds no sequence. Remove it, or check --format.")
    yield end
