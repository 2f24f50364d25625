"""The columns of GFF3, GTF and BED, also as R, pandas and spreadsheets save them."""

import re

from longrnn.errors import quote
from longrnn.files.lines import Lines

_AS_FLOAT = re.compile(r"[0-9]{1,15}\.0|[0-9](\.[0-9]{1,14})?[eE]\+(0?[0-9]|1[0-4])")
"""Such as 1200.0 and 1e+05, but not 1.000, whose point may part thousands."""


def columns_of(line: str, separator: str | None = "\t", most: int = 0) -> list[str]:
    """Part a line into at `most` so many columns, without the blanks and the quotes around them."""
    columns = [column.strip() for column in line.split(separator, most - 1)]
    if line.startswith('"') or (separator or " ") + '"' in line:
        return [
            re.sub(r'["\\]"', '"', column[1:].removesuffix('"')) if column[:1] == '"' else column for column in columns
        ]
    return columns


def is_whole(value: str) -> bool:
    """Say whether a column is a whole number."""
    if value.isdecimal():
        return value.isascii() and len(value) < 16
    return bool(_AS_FLOAT.fullmatch(value)) and float(value).is_integer()


def whole_number(value: str, what: str, lines: Lines) -> int:
    """Parse a column of the current line that must be a whole number."""
    if not is_whole(value):
        raise lines.error(f"the {what} is {quote(value)}. It must be a whole number, written like 1200.")
    return int(float(value))
