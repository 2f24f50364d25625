"""Unsigned 64-bit arithmetic on pairs of 32-bit arrays, for a device on which JAX has no 64-bit integers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Words = Any
"""An array of 32-bit numbers, NumPy's or JAX's."""


@dataclass(frozen=True)
class Wide:
    """An array of uint64 as its two halves, with those of NumPy's operators that hashing needs. They wrap around."""

    high: Words
    low: Words

    __array_ufunc__ = None  # so that NumPy leaves `array + wide` to this class

    @classmethod
    def of(cls, value: "Wide | Words") -> "Wide":
        """Convert whole numbers of the host, or a device's int32. Negative ones wrap around."""
        if isinstance(value, Wide):
            return value
        if isinstance(value, int | np.ndarray | np.generic):
            whole = np.asarray(value).astype(np.uint64)
            return cls((whole >> np.uint64(32)).astype(np.uint32), whole.astype(np.uint32))
        return cls((value >> 31).astype(np.uint32), value.astype(np.uint32))

    def __add__(self, value: "Wide | Words") -> "Wide":
        other = Wide.of(value)
        low = self.low + other.low
        return Wide(self.high + other.high + (low < self.low).astype(np.uint32), low)

    __radd__ = __add__

    def __mul__(self, value: "Wide | Words") -> "Wide":
        other = Wide.of(value)
        return Wide(
            _high_half(self.low, other.low) + self.low * other.high + self.high * other.low, self.low * other.low
        )

    __rmul__ = __mul__

    def __xor__(self, other: "Wide") -> "Wide":
        return Wide(self.high ^ other.high, self.low ^ other.low)

    def __rshift__(self, bits: int | np.integer) -> "Wide":
        count = int(bits)
        if count >= 32:
            return Wide(np.uint32(0), self.high >> count - 32)
        return Wide(self.high >> count, self.low >> count | self.high << 32 - count)

    def __getitem__(self, index: object) -> "Wide":
        return Wide(self.high[index], self.low[index])

    def reshape(self, *shape: int) -> "Wide":
        """Give the same numbers in another shape."""
        return Wide(self.high.reshape(*shape), self.low.reshape(*shape))

    def astype(self, dtype: DTypeLike) -> Words:
        """Convert the low half to a type of 32 bits."""
        return self.low.astype(dtype)


def _high_half(left: Words, right: Words) -> Words:
    """Give the upper 32 bits of the product of two words."""
    lowest = (left & 0xFFFF) * (right & 0xFFFF)
    first = (left >> 16) * (right & 0xFFFF) + (lowest >> 16)
    second = (left & 0xFFFF) * (right >> 16) + (first & 0xFFFF)
    return (left >> 16) * (right >> 16) + (first >> 16) + (second >> 16)
