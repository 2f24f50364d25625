"""FASTA, in chunks, so that neither a record nor a line has to fit in memory."""

import itertools
import re
from collections.abc import Iterator

from longrnn.errors import LongRNNError, quote
from longrnn.files.lines import LIMIT, unix_newlines
from longrnn.files.parts import End
from longrnn.genomes.circles import DECLARATION, Circular

Record = str | Circular | End
"""The parts of a sequence without labels."""

_HEADING = re.compile(r"\n[ \t]*+([>;].*)")
"""A header or, as old files have them, a comment."""
_UNFINISHED = re.compile(r"\n[ \t]*+([>;].*)?")
_NOT_SEQUENCE = re.compile(r"[^A-Za-z*.\- \t\n]")
_BLANKS = dict.fromkeys(map(ord, " \t\n"))


def read(chunks: Iterator[str], name: str, line: int = 1) -> Iterator[Record]:
    """Give each record's letters and its end, and between them whether it is circular. `chunks` begin at `line`."""
    is_empty = True
    for piece in bodies(chunks, name, line):
        if isinstance(piece, End | Circular):
            if isinstance(piece, End) or not is_empty:
                yield piece
            is_empty = True
            continue
        line, text = piece
        if odd := _NOT_SEQUENCE.search(text):
            line += text.count("\n", 0, odd.start())
            hint = "Were two files joined without a line end?" if odd[0] == ">" else "Is this FASTA?"
            raise LongRNNError(f"{name}, line {line}: a sequence holds {quote(odd[0])}, not a letter. {hint}")
        if letters := text.translate(_BLANKS):
            is_empty = False
            yield letters


def bodies(chunks: Iterator[str], name: str, line: int = 1) -> Iterator[tuple[int, str] | Circular | End]:
    """Give the text under each header in pieces, each with the line on which it begins, and then the record's end."""
    ending: list[Circular | End] = []
    held = "\n"
    line -= 1
    for chunk in itertools.chain(unix_newlines(chunks), ["\n"]):
        text = held + chunk
        unfinished = _UNFINISHED.fullmatch(text, max(0, text.rfind("\n")))
        held = unfinished[0] if unfinished else ""
        pieces = _HEADING.split(text.removesuffix(held))
        for body, heading in itertools.zip_longest(pieces[::2], pieces[1::2], fillvalue=""):
            if ending:
                yield line, body
            elif body.strip():
                raise LongRNNError(f"{name} begins with {quote(body.strip())}. FASTA begins with a line like >chr1.")
            line += body.count("\n") + bool(heading)
            if heading.startswith(">"):
                yield from ending
                if not (words := heading[1:].split(maxsplit=1)):
                    raise LongRNNError(f"{name}, line {line}: the record has no id. Write one after the >.")
                end = End(f"{name}, line {line}", words[0], labelled=False)
                ending = [Circular(), end] if DECLARATION.search(heading) else [end]
        if len(held) > LIMIT:
            raise LongRNNError(f"{name}, line {line + 1}: the header is over {LIMIT:,} characters. Shorten it.")
    if not ending:
        raise LongRNNError(f"{name} holds no sequence. Remove it, or check --format.")
    yield from ending
