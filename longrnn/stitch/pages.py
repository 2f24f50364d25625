"""The pages of a long sequence: the inputs and seam records of consecutive blocks, of which a few are on the device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from longrnn.stitch.seam_records import SeamRecords
from longrnn.system.column import Column


class Page(NamedTuple):
    """What the device needs to run any of a page's blocks again."""

    inputs: Any
    """Arrays with a row for each position."""
    records: list[SeamRecords]
    """For each direction that there is."""


class Pages:
    """Keeps the `resident` pages that were last used on the device, and the records of the others in scratch space.

    `inputs(number)` reads a page's inputs onto the device. A page is taken out while it changes, and then put back.
    """

    def __init__(self, resident: int, inputs: Callable[[int], Any], blank: Callable[[], list[SeamRecords]]) -> None:
        self._resident = resident
        self._inputs = inputs
        self._blank = blank
        self._on_device: dict[int, Page] = {}
        self._columns: list[Column] = []
        """For each array of the records, with a row for each page."""
        self._parked: set[int] = set()
        """The pages whose rows there are up to date."""

    def take(self, number: int) -> Page:
        """Take a page out, to change it. One that has never been put has blank records."""
        page = self.read(number)
        del self._on_device[number]
        self._parked.discard(number)
        return page

    def put(self, number: int, page: Page) -> None:
        """Put back the page that was last taken."""
        self._on_device[number] = page

    def read(self, number: int) -> Page:
        """Give a page that will not be changed."""
        page = self._on_device.pop(number, None)
        if page is None:
            while len(self._on_device) >= self._resident:
                self._park(next(iter(self._on_device)))
            page = Page(self._inputs(number), self._fetched(number) if number in self._parked else self._blank())
        self._on_device[number] = page
        return page

    def _park(self, number: int) -> None:
        arrays, self._structure = jax.tree.flatten(self._on_device.pop(number).records)
        if number in self._parked:
            return
        self._columns = self._columns or [Column(array.dtype, array.shape) for array in arrays]
        for column, array in zip(self._columns, arrays, strict=True):
            column.write(number, np.asarray(array))
        self._parked.add(number)

    def _fetched(self, number: int) -> list[SeamRecords]:
        arrays = [jax.device_put(column.read(number, number + 1)[0]) for column in self._columns]
        return jax.tree.unflatten(self._structure, arrays)
