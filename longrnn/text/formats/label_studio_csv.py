"""Label Studio's CSV: a row for each annotation, with the text in one cell and its spans as JSON in another."""

import itertools
import json
import re
from collections.abc import Iterator

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import batched
from longrnn.files.csv_rows import numbered_rows
from longrnn.files.input_file import File
from longrnn.files.layouts import Entry
from longrnn.files.parts import Part
from longrnn.files.span_json.long_records import Parsed
from longrnn.text.formats import exports

LIMIT = 1 << 22
"""The most characters in a line. A row may have twice as many, for its text and its spans."""

_DELIMITERS = ",;\t"
_MOST_TITLES = 20
_OWN_COLUMNS = (*exports.FLAT_TASK_KEYS, "id", "created_at", "updated_at", "lead_time", "agreement", "")
_LINE = re.compile(r"(?=.)[^\r\n]*\r?\n?", re.DOTALL)
_IN_A_HEADER = re.compile(r"\b(annotation_id|annotator)\b", re.IGNORECASE)
_REGIONS = re.compile(r'\[\s*\{\s*"+(start|end|text|labels)"+\s*:')


def recognises(head: str) -> bool:
    """Say whether a table's first characters are those of such an export."""
    names = {name.strip('" ').lower() for name in re.split(r"[,;\t\r\n]", head[:2000])}
    has_regions = _REGIONS.search(head) and all(f'""{key}""' in head for key in ("start", "end", "labels"))
    return bool(has_regions) or names >= {"text", *exports.FLAT_TASK_KEYS}


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read the export. Its texts are kept exactly, with the line ends that they have."""
    return exports.Exports(reading, labelled=labelled).read(file, _entries(file, reading, labelled))


def _entries(file: File, reading: Reading, labelled: bool) -> Iterator[Entry]:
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
    text_column = None
    for line, row in rows:
        place = f"{file.name}, line {line}"
        if row == header:  # as where exports were joined
            continue
        if len(row) < len(names) - names.count("") or "".join(row[len(names) :]).strip():
            raise LongRNNError(
                f"{place}: the row has {len(row)} cells, and the header {len(names)}. Export it again, or as JSON."
            )
        cells = dict(zip(names, row, strict=False))
        text_column = text_column or _text_column(cells, file.name)
        yield Entry(_record(cells, text_column, place, labelled), place, f"{file.name}:{line}")
    if not text_column:
        raise LongRNNError(f"{file.name} has no rows. Remove it, or fill it.")


def _text_column(cells: dict[str, str], name: str) -> str:
    """The column named text, or else the only one of the project's own that has neither spans nor an empty cell."""
    others = [key for key, cell in cells.items() if key not in _OWN_COLUMNS and cell and not _REGIONS.match(cell)]
    if "text" not in cells and len(others) != 1:
        raise LongRNNError(f"{name} has the columns {quote(list(cells))}. Name the one with the texts text.")
    return "text" if "text" in cells else others[0]


def _record(cells: dict[str, str], text_column: str, place: str, labelled: bool) -> dict[str, Parsed]:
    """A row as the record that JSON-MIN has for it."""
    record: dict[str, Parsed] = {key: cells.get(key, "").strip() for key in exports.FLAT_TASK_KEYS}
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
    last = ""
    for chunk in file.text():
        if "\n" in chunk or "\r" in chunk:
            *lines, last = _LINE.findall(last + chunk)
            yield from lines
        else:
            last += chunk
        if len(last) > LIMIT:
            raise LongRNNError(f"{file.name} has a line of over {LIMIT:,} characters. Export it as JSON instead.")
    yield from _LINE.findall(last)
