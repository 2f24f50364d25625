"""The physical units that files state for their channels, and the factors between them."""

from collections.abc import Sequence

import numpy as np

from longrnn.errors import LongRNNError, quote

_PREFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0, "k": 1e3}
_SCALED = ("v", "a", "t", "g", "m", "s", "l", "pa", "ohm", "l/s", "l/min")
_MULTIPLES = {prefix + base: (base, size) for base in _SCALED for prefix, size in _PREFIXES.items()}
_UNSTATED = ("", "-", "?", "na", "n/a", "none", "unknown", "nu", "au", "a.u.")


def factors(names: Sequence[str], stated: Sequence[str], wanted: Sequence[str], place: str) -> np.ndarray | None:
    """Give what brings each channel from its `stated` unit to the `wanted` one, or None if that changes nothing.

    A channel is taken as it is if either unit is unknown.
    """
    found = np.ones(len(names))
    for channel, (unit, target) in enumerate(zip(stated, wanted, strict=False)):
        base, size = _parsed(unit)
        target_base, target_size = _parsed(target)
        if base and target_base and base != target_base:
            raise LongRNNError(
                f"{place}: the channel {quote(names[channel])} is in {quote(unit)}, and the training data has it in "
                f"{quote(target)}. Convert it or, if they mean the same, mend the header."
            )
        if base and target_base:
            found[channel] = size / target_size
    return None if (found == 1).all() else found


def completed(units: Sequence[str], later: Sequence[str]) -> tuple[str, ...]:
    """Give each channel's unit, or the `later` one where it has none."""
    if not units or not later:
        return tuple(units or later)
    return tuple(unit if _parsed(unit)[0] else other for unit, other in zip(units, later, strict=True))


def _parsed(unit: str) -> tuple[str, float]:
    """A unit's base and its size in that. Headers are often in capitals, so M is milli too."""
    text = "".join(unit.casefold().split()).replace("\N{GREEK SMALL LETTER MU}", "u")
    text = text.replace("micro", "u").replace("milli", "m").replace("volts", "v").replace("volt", "v")
    return ("", 1.0) if text in _UNSTATED else _MULTIPLES.get(text, (text, 1.0))
