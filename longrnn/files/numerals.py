"""Numbers as spreadsheets write them. Where a comma or a point could mean two things, nothing is guessed."""

import math
import re
from collections.abc import Iterable

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_SWAP = str.maketrans(",.", ".,")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([, '\u00a0\u202f\u2019])\d{3})(?:\1\d{3})*(\.\d*)?", re.ASCII)


def plain(cell: str, mark: str) -> str | None:
    """The cell as Python writes numbers, given the file's decimal mark; or None if it is not a finite number."""
    text = cell.strip().replace("\u2212", "-")
    text = text.translate(_SWAP) if mark == "," else text
    if len(text) > 400:
        return None
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    return text if _PLAIN.fullmatch(text) and math.isfinite(float(text)) else None


def is_number(cell: str) -> bool:
    """Say whether a cell is a finite number, with either decimal mark."""
    return plain(cell, ".") is not None or plain(cell, ",") is not None


def evidence(cells: Iterable[str]) -> dict[str, str]:
    """Find for each decimal mark a cell that only it can read and, under "?", one that the two read differently."""
    found: dict[str, str] = {}
    for cell in cells:
        if "." in cell or "," in cell:
            point = plain(cell, ".")
            comma = plain(cell, ",")
            if point and comma:
                found.setdefault("?", cell.strip())
            elif point or comma:
                found.setdefault("." if point else ",", cell.strip())
    return found


def likely_mark(found: dict[str, str]) -> str:
    """Give the decimal mark that `evidence` has found. A number that either could read is taken for a fraction."""
    return "," if "," in found or ("." not in found and "," in found.get("?", "")) else "."
