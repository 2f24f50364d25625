"""Labels as intervals of rows, seconds or timestamps, and the rows of a recording that they cover."""

import logging
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.formats.batches import SPAN_BYTES, batched
from longrnn.formats.parts import Clock, End, Part, RawSpans, Rows, TimeKind
from longrnn.formats.spool import sorted_spans
from longrnn.system.column import Column

REST = "none"
"""The label of the rows that no interval covers."""
_TICKS = 1e9
"""Times are searched as whole nanoseconds from the first row."""
_SLACK = 1e-6
"""The seconds by which a row may precede an interval's edge and count as on it, since both were rounded."""

log = logging.getLogger(__name__)


class Interval(NamedTuple):
    """A label from `start` up to `end`. If those are equal, it is that of one row."""

    place: str
    start: float
    end: float
    label: str
    unit: Literal["index", "index or seconds"] | TimeKind
    """An index counts rows from 0."""


class Timeline:
    """When each row of one recording was taken."""

    def __init__(self, rate: float | None) -> None:
        """`rate` takes the place of the one that the file states."""
        self.length = 0
        self._given_rate = rate
        self._clock = Clock()
        self._ticks: Column | None = None
        self._first = 0.0
        self._last = -np.inf
        self._disorder = ""

    def add(self, rows: Rows) -> None:
        """Take the recording's next rows."""
        self._clock = rows.clock
        if (seconds := rows.clock.times) is not None and len(seconds):
            if self._ticks is None:
                self._ticks = Column(np.int64)
                self._first = float(seconds[0])
            if not self._disorder and (back := np.flatnonzero(np.diff(seconds, prepend=self._last) < 0)).size:
                self._disorder = f"{rows.place}: {back[0]} rows on, the time goes back"
            self._ticks.append(np.rint((seconds - self._first) * _TICKS).clip(0, 2**62))
            self._last = float(seconds[-1])
        self.length += len(rows.values)

    def labelled(self, end: End, intervals: Iterable[Interval] | None) -> Iterator[Part]:
        """Give the spans of the recording's intervals, and then its `end`. With None, nobody has annotated it."""
        if intervals is None:
            yield end._replace(unannotated=True, rest=REST)
            return
        for spans in batched(sorted_spans(self._spans(intervals, end)), lambda span: SPAN_BYTES + len(span[2])):
            yield RawSpans(f"The intervals of {quote(end.name)}", spans)
        yield end._replace(labelled=True, rest=REST)

    @property
    def _rate(self) -> float | None:
        return self._given_rate or self._clock.rate

    def _spans(self, intervals: Iterable[Interval], end: End) -> Iterator[tuple[int, int, str]]:
        """The rows of each interval, as far as the recording has them."""
        any_inside = False
        outside = 0
        first_outside = ""
        for interval in intervals:
            first, stop = self._rows(interval, end)
            if max(0, first) < min(stop, self.length):
                any_inside = True
                yield max(0, first), min(stop, self.length), interval.label
            if first < 0 or stop > self.length + 1 or first >= self.length:
                outside += 1
                first_outside = first_outside or interval.place
        if outside:
            self._report(first_outside, outside, end, all_of_them=not any_inside)

    def _report(self, place: str, count: int, end: End, *, all_of_them: bool) -> None:
        lasting = f", or {self.length / self._rate:,.6g} s" if self._rate else ""
        extent = f"{quote(end.name)}, which has {self.length:,} rows{lasting}"
        if all_of_them:
            raise LongRNNError(f"{place}: the intervals lie outside {extent}. Check their unit.")
        log.warning(f"{place}: intervals that reach beyond {extent}, and are cut to it: {count:,}.")

    def _rows(self, interval: Interval, end: End) -> tuple[int, int]:
        if interval.unit == "index or seconds" and (self._rate or self._ticks is not None):
            raise LongRNNError(
                f"{interval.place}: {interval.start} could be a row or seconds. Say which with --label-unit."
            )
        if interval.unit in ("index", "index or seconds"):
            first = int(interval.start)
            stop = max(first + 1, int(interval.end))
            if first < 0 or stop > self.length:
                raise LongRNNError(
                    f"{interval.place}: rows {first:,} to {stop:,} are not all in {quote(end.name)}, which has "
                    f"{self.length:,}. Rows count from 0, without the end. For times, pass --label-unit seconds."
                )
            return first, stop
        zero = self._zero(interval, end)
        first = self._row_at(interval.start - zero)
        return first, max(first + 1, self._row_at(interval.end - zero))

    def _zero(self, interval: Interval, end: End) -> float:
        """The time of the first row, as the interval counts it."""
        if self._disorder:
            raise LongRNNError(f"{self._disorder}. Sort the rows, or part them with --document-column.")
        kind = self._clock.kind
        if self._ticks is None and not self._rate:
            raise LongRNNError(
                f"{interval.place} is a time, and {quote(end.name)} does not say when its rows were taken. "
                "Name its --time-column, or give its --sample-rate."
            )
        if interval.unit == "seconds":
            return self._first if kind == "seconds" else 0.0
        if kind == "seconds":
            raise LongRNNError(f"{interval.place} is a timestamp, and {quote(end.name)} has no date. Give seconds.")
        if kind != interval.unit:
            raise LongRNNError(
                f"{interval.place}: only one of this and {quote(end.name)} has a time zone. Give both one, or neither."
            )
        return self._clock.origin if self._ticks is None else self._first

    def _row_at(self, seconds: float) -> int:
        """The first row from so many seconds after the first on. It may lie outside the recording."""
        seconds = float(np.clip(seconds, -1e9, 4e9))
        if self._ticks is None:
            return round(seconds * (self._rate or 0))
        beyond = seconds - (self._last - self._first)
        if seconds < -_SLACK or beyond > _SLACK:
            rate = self._rate or 0
            return min(-1, round(seconds * rate)) if seconds < 0 else self.length + max(0, round(beyond * rate) - 1)
        return self._ticks.search(max(0, round((seconds - _SLACK) * _TICKS)))
