"""Label Studio's CSV: a row for each annotation, with the text in one cell and its spans as JSON in another."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import batched
from longrnn.files.csv_rows import numbered_rows
from longrnn.files.input_file import File
from longrnn.files.parts import Part
from longrnn.files.span_json import exports
from longrnn.files.span_json.records import Records

LIMIT = 1 << 22
"""The most characters in a line. A row may have twice as many, for its text and its spans."""

_DELIMITERS = ",;\t"
_MOST_TITLES = 20
_OWN_COLUMNS = (*exports.FLAT_TASK_KEYS, "id", "created_at", "updated_at", "lead_time", "agreement", "")
_IN_A_HEADER = re.compile(r"\b(annotation_id|annotator)\b", re.IGNORECASE)
_REGIONS = re.compile(r'\[\s*\{\s*"+(start|end|text|labels)"+\s*:')


def recognises(head: str) -> bool:
    """Say whether a table's first characters are those of such an export."""
    names = {name.strip('" ').lower() for name in re.split(r"[,;\t\r\n]", head[:2000])}
    has_regions = _REGIONS.search(head) and all(f'""{key}""' in head for key in ("start", "end", "labels"))
    return bool(has_regions) or names >= {"text", *exports.FLAT_TASK_KEYS}


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read the export. Its texts are kept exactly, with the line ends that they have."""
    lines = _lines(file)
    first = next(batched(itertools.islice(lines, _MOST_TITLES), len), [])
    skipped = next((index for index, line in enumerate(first) if _IN_A_HEADER.search(line)), 0)
    header_line = "".join(first[skipped : skipped + 1])
    delimiter = reading.delimiter or max(_DELIMITERS, key=header_line.count)
    rows = numbered_rows(
        itertools.chain(iter(first[skipped:]), lines),
        file.name,
        2 * LIMIT,
        "Export it again, or as JSON.",
        skipped=skipped,
        delimiter=delimiter,
        skipinitialspace=f"{delimiter} " in header_line,  # otherwise a text's first blank is a position
        strict=True,
    )
    del first  # a line may be long
    _, header = next(rows, (0, []))
    names = [name.strip().lower() for name in header]
    records = Records(file.name, reading, labelled=labelled)
    text_column = None
    for line, row in rows:
        place = f"{file.name}, line {line}"
        if _is_header(row, names):  # as where exports were joined
            continue
        if len(row) < len(names) - names.count("") or "".join(row[len(names) :]).strip():
            raise LongRNNError(
                f"{place}: the row has {len(row)} cells, and the header {len(names)}. Export it again, or as JSON."
            )
        cells = dict(zip(names, row, strict=False))
        text_column = text_column or _text_column(cells, file.name)
        yield from records.parts(_record(cells, text_column, place, labelled), place, f"{file.name}:{line}")
    if not text_column:
        raise LongRNNError(f"{file.name} has no rows. Remove it, or fill it.")
    records.finish()


def _is_header(row: list[str], names: list[str]) -> bool:
    return len(row) == len(names) and all(cell.strip().lower() == name for cell, name in zip(row, names, strict=True))


def _text_column(cells: dict[str, str], name: str) -> str:
    """The column named text, or else the only one of the project's own that has neither spans nor an empty cell."""
    others = [key for key, cell in cells.items() if key not in _OWN_COLUMNS and cell and not _REGIONS.match(cell)]
    if "text" not in cells and len(others) != 1:
        raise LongRNNError(f"{name} has the columns {quote(list(cells))}. Name the one with the texts text.")
    return "text" if "text" in cells else others[0]


def _record(cells: dict[str, str], text_column: str, place: str, labelled: bool) -> dict[str, Any]:
    """A row as the record that JSON-MIN has for it."""
    record: dict[str, Any] = {key: cells.get(key, "").strip() for key in exports.FLAT_TASK_KEYS}
    if not record["annotation_id"][:1].isdecimal():  # such as a spreadsheet's row of totals
        record["annotation_id"] = None
    record["text"] = cells.get(text_column)
    if id := cells.get("id", "").strip():
        record["id"] = int(id) if re.fullmatch("0|[1-9][0-9]{0,17}", id) else id
    for key, cell in cells.items():
        if not labelled or key == text_column or not (cell := cell.strip()):
            continue
        if _REGIONS.match(cell) or (key in exports.SPAN_KEYS and cell.startswith("[")):
            try:
                record[key] = json.loads(cell)
            except (ValueError, RecursionError):
                raise LongRNNError(
                    f"{place}: the cell {quote(cell)} under {quote(key)} is broken JSON. A spreadsheet may have cut "
                    "it short: export it again."
                ) from None
    return record


def _lines(file: File) -> Iterator[str]:
    """The lines with their ends, which within a cell are part of its text."""
    begun: list[str] = []
    for chunk in file.text():
        text = begun.pop() + chunk if begun else chunk  # whose first line feed may follow a carriage return
        whole = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
        lines = re.findall(r"[^\r\n]*(?:\r\n|\n|\r)", text[:whole])
        rest = text[whole:]
        if lines:
            lines[0] = "".join([*begun, lines[0]])
            begun = []
        yield from lines
        begun += [rest[:-1], rest[-1:]]
        if sum(map(len, begun)) > LIMIT:
            raise LongRNNError(f"{file.name} has a line of over {LIMIT:,} characters. Export it as JSON instead.")
    if any(begun):
        yield "".join(begun)
