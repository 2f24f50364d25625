"""The scripts that put no space between words."""

import re

UNSPACED_RANGES = (
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan and Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3040, 0x30FF),  # kana
    (0x3400, 0x9FFF),  # Han
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9F),  # half-width kana
    (0x20000, 0x3FFFF),  # rare Han
)
UNSPACED_CLASS = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_RANGES)
"""The same, for the square brackets of a pattern."""
UNSPACED = re.compile(f"[{UNSPACED_CLASS}]")


BLANKS = " \t\r\n"
