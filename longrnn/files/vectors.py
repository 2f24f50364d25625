"""Word vectors as text: GloVe's, or word2vec's and fastText's, which begin with a count and a width."""

import logging
import re
from collections.abc import Callable, Container, Iterator
from pathlib import Path

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.charsets import decode, read_bytes
from longrnn.files.lines import Lines

_CUT = re.compile("[\udcc2-\udcf4][\udc80-\udcbf]{0,2}$")
"""The first bytes of a character, which are left at a word's end where word2vec has cut it."""
_NOT_UTF8 = re.compile("[\udc80-\udcff][^\udc80-\udcbf \t]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)

log = logging.getLogger(__name__)


def vector_width(path: Path) -> int:
    """Read the width of a file's vectors."""
    return len(next(_rows(path))[2])


def are_of_words(path: Path, words: Container[str]) -> bool:
    """Say whether a file has any of a text's longer `words`, which are in small letters, or else mostly other words."""
    surplus = 0
    for _, word, _ in _rows(path):
        if word.lower() in words:
            return True
        surplus += 1 if len(word) > 1 else -1
    return surplus > 0


def read_vectors(path: Path, wanted: Container[str], *, quiet: bool = True) -> dict[str, np.ndarray]:
    """Read the vectors of the `wanted` words, and check every line's width. Of a word's repeats, the first counts.

    A word in small letters that the file has only with capitals gets that vector.
    """
    found: dict[str, np.ndarray] = {}
    with_capitals: dict[str, np.ndarray] = {}
    for word, vector in all_vectors(path, lambda word: word in wanted or word.lower() in wanted, quiet=quiet):
        if word in wanted:
            found.setdefault(word, vector)
        if word.lower() in wanted and word.lower() not in found:
            with_capitals.setdefault(word.lower(), vector)
    return with_capitals | found


def all_vectors(
    path: Path, is_wanted: Callable[[str], bool], *, quiet: bool = True
) -> Iterator[tuple[str, np.ndarray]]:
    """Read the wanted words with their vectors, in the file's order. Unless `quiet`, count those that are damaged."""
    cut = 0
    for lines, word, numbers in _rows(path):
        if not word.isascii() and _CUT.search(word):
            cut += 1
        elif is_wanted(word):
            values = np.array([float(text) if _NUMBER.fullmatch(text) else np.nan for text in numbers])
            for index in np.flatnonzero(~(np.abs(values) < 1e6))[:1]:
                raise lines.error(
                    f"the vector of {quote(word)} holds {quote(numbers[index])}. Write numbers like 0.25."
                )
            yield word, values.astype(np.float32)
    if cut and not quiet:
        log.warning(f"{path}: words that are cut within a character, and are left out: {cut:,}.")


def _rows(path: Path) -> Iterator[tuple[Lines, str, list[str]]]:
    if not path.is_file():
        raise LongRNNError(f"--vectors {path} is not a file. Check the path.")
    if path.suffix in (".bin", ".zip", ".npy", ".kv", ".model"):
        raise LongRNNError(f"--vectors {path} is not a text file. Give one with a word and its numbers on each line.")
    lines = Lines(decode(read_bytes(path), str(path), None, "surrogateescape"), str(path))
    width = 0
    stated = None
    count = 0
    for line in lines:
        # Not `split()`: a word may be a no-break space.
        if not (fields := list(filter(None, line.replace("\t", " ").split(" ")))):
            continue
        if not line.isascii() and _NOT_UTF8.search(line):
            raise lines.error("this is not UTF-8. Give vectors as text in that encoding.")
        if not width and len(fields) == 2 and all(map(str.isdecimal, fields)):
            stated, width = map(int, fields)
            continue
        width = width or len(fields) - 1
        # GloVe has a few words with spaces in them.
        if not 0 < width < len(fields) or (len(fields) > width + 1 and _NUMBER.fullmatch(fields[-width - 1])):
            raise lines.error(
                f"{quote(fields[0])} has {len(fields) - 1} numbers, and the file's vectors have {width}. "
                "Is the file cut short, or joined from two?"
            )
        count += 1
        yield lines, " ".join(fields[:-width]), fields[-width:]
    if not count or stated not in (None, count):
        raise LongRNNError(f"{path} holds {count:,} vectors, and should hold {stated or 'some'}. Is it cut short?")
