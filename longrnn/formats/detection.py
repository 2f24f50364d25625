"""A file's format, from its name and its first lines."""

import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.format_table import FORMATS
from longrnn.formats import conll, pubtator
from longrnn.formats.charsets import COMPRESSION, decode, display_name, read_bytes
from longrnn.formats.genome import three_line
from longrnn.formats.input_file import File
from longrnn.formats.span_json import label_studio_csv
from longrnn.formats.table import dialect
from longrnn.system.column import Column

_BY_SUFFIX = {
    suffix: format.read_as or format.name
    for format in FORMATS.values()
    if format.read or format.read_as
    for suffix in format.suffixes.split()
}
# Read as plain text, these would give a result that looks fine and means nothing.
_UNSUPPORTED = {
    ".embl": "GenBank, or FASTA with GFF3",
    **dict.fromkeys((".fq", ".fastq", ".2bit"), "FASTA"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "CSV"),
    **dict.fromkeys((".mp3", ".ogg", ".m4a"), "WAV"),
    ".npz": ".npy files",
    ".spacy": "JSON, with Doc.to_json",
}

_JSON = re.compile(r'\s*(\[\s*)?(\{\s*"|\[\s*")')
_CONTENT_KEY = re.compile(r'"(text|features|entities)"\s*:')
_TOKEN_KEY = re.compile(r'"tokens"\s*:\s*\[\s*"')
_PYTHON_PAIRS = re.compile(r"""\s*(\w+\s*=\s*\[\s*[(\[]|\[\s*\(|\[\s*\[(?=\s*'))\s*["']""")
_FASTA = re.compile(r"\s*>[^\r\n]*[\r\n]+[ACGTUNRYKMSWBDHVacgtunrykmswbdhv]{4,}(?:[\r\n]|$)")
_GENBANK = re.compile(r"\s*LOCUS +\S+.* [0-9]+ bp\b")
_CONLLU = re.compile(r"1(-\d+)?(\t[^\t]*){9}")
_GFF = re.compile(r"([^\t]+\t){3}\d+\t\d+\t[^\t]+\t[-+.?]\t[012.](\t.*)?")
_BED = re.compile(r"(track|browser) .*|[^\s]+\t\d+\t\d+(\t.*)?")
_HEADER = re.compile(r"\s*+(?:;[^\r\n]*+\s*+)*+>")

log = logging.getLogger(__name__)


def format_suffix(path: Path) -> str:
    """Give the suffix that names a file's format, in lower case and without that of its compression."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSION else path).suffix.lower()


def open_file(path: Path, reading: Reading, *, labelled: bool) -> File:
    """Open a file once to detect its format, unless `reading` names one."""
    name = display_name(path)
    suffix = format_suffix(path)
    if reading.format == "auto" and suffix in _UNSUPPORTED:
        raise LongRNNError(f"{name}: {suffix} files are not supported. Convert it to {_UNSUPPORTED[suffix]}.")
    rest = read_bytes(path)
    first = next(rest)
    if reading.format != "auto":
        format = FORMATS[reading.format].read_as or reading.format
    elif binary := _binary_format(first, suffix):
        format = binary
    else:
        head = next(decode(iter([first]), name, reading.encoding), "")[: 1 << 16]
        format = _format(head, name, _BY_SUFFIX.get(suffix), reading, labelled)
    rest = itertools.chain([first], rest)
    may_be_fasta = format == "fasta" or (format == "text" and reading.format == "auto")
    if may_be_fasta and _HEADER.match(next(decode(iter([first]), name, reading.encoding), "")):
        ahead: Iterator[bytes] = rest
        if not path.is_file():
            ahead, rest = _twice(rest)
        format = _fasta_format(three_line.likeness(decode(ahead, name, reading.encoding)), format, name, reading)
    return File(path, FORMATS[format], reading.encoding, empty=not first, pipe=None if path.is_file() else rest)


def _twice(chunks: Iterator[bytes]) -> tuple[Iterator[bytes], Iterator[bytes]]:
    """A pipe's bytes for a look ahead, and then all of them. What was looked at waits on disk."""
    seen = Column(np.uint8)

    def ahead() -> Iterator[bytes]:
        for chunk in chunks:
            seen.append(np.frombuffer(chunk, np.uint8))
            yield chunk

    def again() -> Iterator[bytes]:
        yield from (chunk.tobytes() for chunk in seen.chunks())
        yield from filter(None, chunks)
        yield b""

    return ahead(), again()


def _fasta_format(likeness: three_line.Likeness, format: str, name: str, reading: Reading) -> str:
    """Take FASTA with lines of labels for what it is or, where that is doubtful or was ruled out, warn of it."""
    if likeness == "labels" and reading.format == "auto" and reading.reading_version > 1:
        return "three-line"
    if format == "fasta" and (likeness == "labels" or (likeness == "doubtful" and reading.format == "auto")):
        log.warning(
            f"{name}: the last line of each record looks like labels, and is read as more of the sequence. If it has "
            "labels, pass --format three-line."
        )
    return format


def _binary_format(first: bytes, suffix: str) -> str | None:
    """The format whose mark begins the file, or else that of the suffix, if it is not text."""
    marked = (format for format in FORMATS.values() if format.magic)
    found = next((format.name for format in marked if re.match(format.magic, first, re.DOTALL)), None)
    named = _BY_SUFFIX.get(suffix)
    return found or (named if named and FORMATS[named].magic else None)


def _format(head: str, name: str, named: str | None, reading: Reading, labelled: bool) -> str:
    if "\0" in head[:4096] and reading.encoding != "bytes":
        raise LongRNNError(
            f"{name} holds NUL characters, so it is binary, or UTF-16 without a byte-order mark. "
            "Move it away, or pass --encoding utf-16-le or --format text."
        )
    lines = [line.strip() for line in re.split(r"[\r\n]+", head, maxsplit=200)[:200] if line.strip()]
    if len(head) == 1 << 16:  # the last line may be cut short
        lines = lines[:-1]
    first = next((line for line in lines if not line.startswith("#")), "")
    may_be_export = named in (None, "csv") and reading.reading_version > 1 and not reading.feature_columns
    if may_be_export and not _JSON.match(head) and label_studio_csv.recognises(head):
        return "label-studio-csv"
    if named not in (None, "conll", "csv"):  # those two suffixes are also used for their neighbours
        return named
    if pubtator.TITLE.match(first) and any("|a|" in line for line in lines[1:3]):
        return "pubtator"
    if labelled and _PYTHON_PAIRS.match(head) and "entities" in head:
        raise LongRNNError(
            f"{name} is Python code with spaCy's training pairs, and no code is read. Save the list with json.dump."
        )
    if _CONLLU.fullmatch(first) and named != "csv":
        return "conllu"
    if not reading.feature_columns and conll.has_tags(lines, reading):
        return "conll"
    if named:
        return named
    if _JSON.match(head) and _is_json(head, reading, labelled):
        return "jsonl"
    if _FASTA.match(head):
        return "fasta"
    if _GENBANK.match(head):
        return "genbank"
    if head.lstrip().startswith("##gff-version") or _GFF.fullmatch(first):
        return "gff3"
    # A tagger of words keeps its --label-column too, which says nothing of the text that it is given to tag.
    tabular = reading.feature_columns or (labelled and reading.label_column) or reading.label_columns or reading.labels
    if reading.delimiter:
        return "csv"
    if labelled and not tabular and _BED.fullmatch(first):
        return "bed"
    return "csv" if (labelled or tabular) and dialect.looks_like_table(lines, asked=bool(tabular)) else "text"


def _is_json(head: str, reading: Reading, labelled: bool) -> bool:
    """A log of JSON lines is text to be tagged, unless its records have a text of their own."""
    records = head if labelled else head.lstrip().partition("\n")[0]
    return bool(_CONTENT_KEY.search(records) or (reading.reading_version > 1 and _TOKEN_KEY.search(records)))
