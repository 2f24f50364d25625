"""The pages of a long sequence: the inputs and seam records of consecutive blocks, of which a few are on the device."""

from collections.abc import Callable
from typing import NamedTuple

import jax

from longrnn.data.strip import StripRows
from longrnn.stitch.seam_records import SeamRecords
from longrnn.stitch.seam_store import TreeSpool


class Page(NamedTuple):
    """What the device needs to run any of a page's blocks again."""

    inputs: StripRows
    records: list[SeamRecords]
    """For each direction that there is."""


class Pages:
    """Keeps the `resident` pages that were last used on the device, and the records of the others in scratch space.

    `inputs(number)` reads a page's inputs onto the device. A page is taken out while it changes, and then put back.
    """

    def __init__(
        self, resident: int, inputs: Callable[[int], StripRows], blank: Callable[[], list[SeamRecords]]
    ) -> None:
        self._resident = resident
        self._inputs = inputs
        self._blank = blank
        self._on_device: dict[int, Page] = {}
        self._records = TreeSpool()
        self._parked: set[int] = set()
        """The pages whose records there are up to date."""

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
            records = jax.device_put(self._records[number]) if number in self._parked else self._blank()
            page = Page(self._inputs(number), records)
        self._on_device[number] = page
        return page

    def _park(self, number: int) -> None:
        page = self._on_device.pop(number)
        if number not in self._parked:
            self._records[number] = page.records
            self._parked.add(number)
