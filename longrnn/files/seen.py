"""The names that have come before, to tell when one is repeated."""

import bisect
from array import array
from collections import defaultdict

_MOST_BYTES = 1 << 23
_BUCKETS = 1024


class SeenNames:
    """Keeps 8 bytes of a hash for each of the first million names. Later ones are compared with those."""

    def __init__(self) -> None:
        self._buckets = defaultdict[int, "array[int]"](lambda: array("q"))
        """Each is sorted, and short enough that inserting costs little."""
        self._bytes = 0

    def repeats(self, name: str) -> bool:
        """Note a name, and say whether it has come before."""
        code = hash(name)
        bucket = self._buckets[code % _BUCKETS]
        index = bisect.bisect_left(bucket, code)
        if index < len(bucket) and bucket[index] == code:
            return True
        if self._bytes < _MOST_BYTES:
            bucket.insert(index, code)
            self._bytes += bucket.itemsize
        return False
