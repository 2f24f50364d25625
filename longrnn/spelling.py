"""How messages name a setting: as `--hidden-size` in a command, and as `hidden_size` in Python.

Every message is written with flags. Unless a command is running, `spell` turns them into keywords in errors, log
records and plans. It leaves alone what is in quotation marks or backticks.
"""

import contextlib
import logging
import re
from collections.abc import Iterator

from longrnn.loggers import package_loggers

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|`[^`]*`|\bpip install .*"""
_WORDS = "full|portable|native|cuda|jsonl|keep|skip|longest|balanced|none|rows|seconds|word|char|upos|bytes|code-points"
_CHOICE = r"(?:(?<=--task )|(?<=--format )|(?<=--encoding ))(?!(?:is|was|and|or|right)\b)[a-z0-9-]+"
_VALUE = rf"(?P<number>\d+(?:,\d{{3}})*(?:\.\d+)?)|(?P<word>\d+[MG]iB|utf-16|{_WORDS}|{_CHOICE})"
"""What advice gives to a flag. Any other word after one is taken for prose."""
_FLAG = rf"(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)(?: (?:{_VALUE}))?(?=$|[\s)]|[.,:;?](?:\s|$))"
_PLACES = ("out", "valid", "config", "vectors", "init_from", "labels")
"""What follows one of these is the user's path, even if it looks like a value."""

_in_command = False


def spell(message: str) -> str:
    """Name the settings in a message as its reader would write them."""
    return message if _in_command or "--" not in message else re.sub(f"{_QUOTED}|{_FLAG}", _keyword, message)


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
