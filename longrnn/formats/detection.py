"""A file's format, from its name and its first lines."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.formats import conll
from longrnn.formats.charsets import decode, display_name, read_bytes
from longrnn.formats.lines import Lines
from longrnn.formats.table import dialect

COMPRESSION = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
_SUFFIXES = {
    "jsonl": ".jsonl .ndjson .json",
    "conllu": ".conllu",
    "conll": ".conll .conll03 .iob .iob2 .bio .bioes .bmes",
    "fasta": ".fa .fna .fasta .fas .ffn .faa .fsa",
    "gff3": ".gff .gff3 .gtf",
    "bed": ".bed .bed6 .bed12 .narrowpeak",
    "csv": ".csv .tsv",
    "npy": ".npy",
}
FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# Read as plain text, these would give a result that looks fine and means nothing.
_UNSUPPORTED = {
    **dict.fromkeys((".gb", ".gbk", ".gbff", ".embl"), "FASTA with GFF3"),
    **dict.fromkeys((".fq", ".fastq", ".2bit"), "FASTA"),
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".parquet"), "CSV"),
    ".npz": ".npy files",
    ".spacy": "JSON, with Doc.to_json",
}

_JSON = re.compile(r'\s*(\[\s*)?(\{\s*"|\[\s*")')
_FASTA = re.compile(r"\s*>[^\r\n]*[\r\n]+[ACGTUNRYKMSWBDHVacgtunrykmswbdhv]{4,}(?:[\r\n]|$)")
_CONLLU = re.compile(r"1(-\d+)?(\t[^\t]*){9}")
_GFF = re.compile(r"([^\t]+\t){3}\d+\t\d+\t[^\t]+\t[-+.?]\t[012.](\t.*)?")
_BED = re.compile(r"(track|browser) .*|[^\s]+\t\d+\t\d+(\t.*)?")


def format_suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSION else path).suffix.lower()


class File:
    """Opened once to see its format. Only a pipe stays open until it is read, since there may be very many files."""

    def __init__(self, path: Path, reading: Reading, *, labelled: bool) -> None:
        self.path, self.name, self._encoding = path, display_name(path), reading.encoding
        suffix = format_suffix(path)
        if reading.format == "auto" and suffix in _UNSUPPORTED:
            raise LongRNNError(f"{self.name}: {suffix} files are not supported. Convert it to {_UNSUPPORTED[suffix]}.")
        rest = read_bytes(path)
        first = next(rest)
        self._held = None if path.is_file() else itertools.chain([first], rest)
        self.empty = not first
        self.format: str = "csv" if reading.format == "tsv" else reading.format
        if first.startswith(b"\x93NUMPY") and self.format == "auto":
            self.format = "npy"
        elif self.format == "auto":
            head = next(decode(iter([first]), self.name, reading.encoding), "")[: 1 << 16]
            self.format = _format(head, self.name, FORMATS.get(suffix), reading, labelled)

    def bytes(self) -> Iterator[bytes]:
        return self._held or read_bytes(self.path)

    def text(self) -> Iterator[str]:
        return decode(self.bytes(), self.name, self._encoding)

    def lines(self) -> Lines:
        return Lines(self.text(), self.name)


def _format(head: str, name: str, named: str | None, reading: Reading, labelled: bool) -> str:
    if "\0" in head[:4096] and reading.encoding != "bytes":
        raise LongRNNError(
            f"{name} holds NUL characters, so it is binary, or UTF-16 without a byte-order mark. "
            "Move it away, or pass --encoding utf-16-le or --format text."
        )
    lines = [line.strip() for line in re.split(r"[\r\n]+", head, maxsplit=200)[:200] if line.strip()]
    lines = lines[: -1 if len(head) == 1 << 16 else None]
    first = next((line for line in lines if not line.startswith("#")), "")
    if named not in (None, "conll", "csv"):  # those two suffixes are also used for their neighbours
        return named
    if _CONLLU.fullmatch(first) and named != "csv":
        return "conllu"
    if _has_tags(lines) and not reading.feature_columns:
        return "conll"
    if named:
        return named
    if _JSON.match(head) and _is_json(head, labelled):
        return "jsonl"
    if _FASTA.match(head):
        return "fasta"
    if head.lstrip().startswith("##gff-version") or _GFF.fullmatch(first):
        return "gff3"
    tabular = reading.feature_columns or reading.label_column
    if labelled and not tabular and _BED.fullmatch(first):
        return "bed"
    return "csv" if (labelled or tabular) and dialect.looks_like_table(lines, asked=bool(tabular)) else "text"


def _is_json(head: str, labelled: bool) -> bool:
    """A log of JSON lines is text to be tagged, unless its records have a text of their own."""
    return bool(re.search(r'"(text|features|entities)"\s*:', head if labelled else head.lstrip().partition("\n")[0]))


def _has_tags(lines: list[str]) -> bool:
    rows = [columns for columns in map(conll.fields, lines) if columns and not conll.is_comment(columns)]
    tagged = sum(1 < len(columns) < 10 and bool(conll.TAG.fullmatch(columns[-1])) for columns in rows)
    return len(rows) > 1 and tagged >= 0.9 * len(rows) and "O" in (columns[-1].upper() for columns in rows)
