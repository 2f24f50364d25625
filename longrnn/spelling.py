"""How messages name a setting: as `--hidden-size` in a command, and as `hidden_size` in Python.

Every message is written with flags. `spell` turns them into keywords for errors, log records and plans, unless a
command is running. It leaves alone what is in quotation marks or backticks, and what has passed through `verbatim`.
"""

import collections
import contextlib
import logging
import os
import re
from collections.abc import Iterator

from longrnn.loggers import package_loggers

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|`[^`]*`|\bpip install .*"""
_WORDS = (
    "full|portable|native|cuda|jsonl|keep|longest|balanced|cp1252|utf-16-le|"
    "none|seconds|word|char|upos|utf-16|bytes|code-points"
)
"""The values that advice gives to flags. Any other word after a flag is taken for prose."""
_NAMED = r"(?:(?<=--task )|(?<=--format ))(?!is\b|was\b|and\b|or\b|right\b)[a-z0-9-]+"
"""A task or a format, of which wings add any number."""
_END = r"(?=$|[\s)]|[.,:;?](?:\s|$))"
_FLAG = (
    r"(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)"
    rf"(?: (?:(?P<number>\d+(?:,\d{{3}})*(?:\.\d+)?)|(?P<word>\d+[MG]iB|{_WORDS}|{_NAMED})))?{_END}"
)
_PLACES = ("out", "valid", "config", "vectors", "init_from", "labels")
"""What follows one of these is the user's path, even if it looks like a value."""

_verbatim = collections.deque[str](maxlen=4096)
_in_command = False


def spell(message: str) -> str:
    """Name the settings in a message as its reader would write them."""
    if _in_command or "--" not in message:
        return message
    kept = sorted({text for text in tuple(_verbatim) if text in message}, key=len, reverse=True)
    return re.sub("|".join([*map(re.escape, kept), _QUOTED, _FLAG]), _keyword, message)


def verbatim(text: str | os.PathLike[str]) -> str:
    """Give a path or another program's words as a string, in which `spell` will take nothing for a flag."""
    text = str(os.fspath(text))
    if "--" in text:
        names = [part for part in text.split("/") if " " in part]  # a message may give one without its folder
        _verbatim.extend(each for each in (text, *names) if re.search(_FLAG, each))
    return text


@contextlib.contextmanager
def naming_flags(flags: bool = True) -> Iterator[None]:
    """Have the messages of all threads name flags or, with False, keywords again."""
    global _in_command
    before = _in_command
    _in_command = flags
    try:
        yield
    finally:
        _in_command = before


def _keyword(match: re.Match[str]) -> str:
    if not match["name"]:
        return match[0]
    name = match["name"].replace("-", "_")
    rest = match.string[match.end("name") : match.end()]
    if name.startswith("no_"):
        return f"{name.removeprefix('no_')}=False{rest}"
    if match["number"] and name not in _PLACES:
        return f"{name}={match['number'].replace(',', '')}"
    if match["word"] and name not in _PLACES:
        return f'{name}="{match["word"]}"'
    # A keyword such as `out` or `memory` would otherwise be read as a word of the sentence.
    stands_out = "_" in name or match.string.startswith((" is ", " was "), match.end("name"))
    return name + rest if stands_out else f"`{name}`{rest}"


def _spell_record(record: logging.LogRecord) -> bool:
    if isinstance(record.msg, str):
        record.msg = spell(record.msg)
    return True


for _logger in package_loggers():
    _logger.addFilter(_spell_record)
