"""Users' text and numbers, made fit for a terminal or a page."""

from rich.console import Console


def console(*, stderr: bool = False) -> Console:
    """Make a console that takes no markup or emoji codes from the text that it is given."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """Write control characters as escapes, so that a label or a file name cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def setting_text(value: object) -> str:
    """Write a setting's value. A list of names gets no brackets or quotation marks."""
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def duration(seconds: float) -> str:
    """Write a time in the unit that suits it."""
    if seconds < 0.001:
        return f"{seconds * 1000:.1g} ms"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
