"""Counts, of bytes above all, as people write them."""

import re

from longrnn.errors import LongRNNError, quote

MIB = 1 << 20
GIB = 1 << 30


def parse_size(size: str | int) -> int:
    """Give the bytes in `2GiB`, `1.5G` (both binary), `500MB` (decimal) or a plain count."""
    match = re.fullmatch(r"\s*(\d{1,20}\.?\d*)\s*(?:([kmgt])(i?b|i)?|b)?\s*", str(size).lower(), re.ASCII)
    if not match or float(match[1]) <= 0:
        raise LongRNNError(f"--memory is {quote(size)}, which is not a size. Write it like 2GiB or 500MB.")
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1000 if match[3] == "b" else 1024) ** power)


def counted(count: float, noun: str) -> str:
    """Write a count with its noun, in the plural unless it is 1."""
    return f"1 {noun}" if count == 1 else f"{count:,.12g} {noun}s"


def format_size(size: float) -> str:
    """Write a number of bytes in the largest binary unit that it fills."""
    for unit, scale in (("TiB", 1 << 40), ("GiB", GIB), ("MiB", MIB), ("KiB", 1 << 10)):
        if size >= scale:
            return f"{size / scale:.{2 if size < 10 * scale else 0}f} {unit}".replace(".00", "")
    return f"{size:.0f} B"
