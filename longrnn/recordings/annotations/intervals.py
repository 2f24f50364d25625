"""Labels as intervals of rows, seconds or timestamps, and the rows of a recording that they cover."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES, batched
from longrnn.files.parts import REST, Clock, End, Part, RawSpans, Rows, TimeKind
from longrnn.files.spool import Spool, sorted_spans
from longrnn.recordings.tables import times
from longrnn.system.column import Column

_TICKS = 1e9
"""Times are searched as whole nanoseconds from the first row."""
_SLACK = 1e-6
"""The seconds by which a row may precede an interval's edge and count as on it, since both were rounded."""
_DAY = 86_400
_MILLISECONDS = 1000

log = logging.getLogger(__name__)


class Interval(NamedTuple):
    """A label from `start` up to `end`. If those are equal, it is that of one row."""

    place: str
    start: float
    end: float
    label: str
    unit: Literal["index", "index or seconds", "clock"] | TimeKind
    """An index counts rows from 0, and a clock the seconds since midnight."""
    stated: bool = True
    """Whether a header or a flag gives the unit. Otherwise it is only what the spelling suggests."""
    origin: float | None = None
    """The local timestamp from which its seconds count, if its file states one."""


def checked(interval: Interval) -> Interval:
    """Refuse an interval that is wrong whatever its recording is. By the clock, one may pass midnight."""
    place, start, end, label, unit, *_ = interval
    if not label:
        raise LongRNNError(f"{place}: the interval has no label. Give it one, or remove it.")
    if not start <= end and unit != "clock":
        raise LongRNNError(f"{place}: the interval ends before it starts. Mend it, or name the column duration.")
    if unit == "index" and (start % 1 or end % 1):
        raise LongRNNError(f"{place}: {start} to {end} are not whole rows. For times, pass --label-unit seconds.")
    return interval


class Timeline:
    """When each row of one recording was taken."""

    def __init__(self, rate: float | None, *, keeps_markers: bool) -> None:
        """`rate` takes the place of the one that the file states."""
        self._keeps_markers = keeps_markers
        self.length = 0
        self.counts_rows: bool | None = None
        """If intervals were taken for rows only because they are whole numbers, whether times are ruled out."""
        self._given_rate = rate
        self._clock = Clock()
        self._ticks: Column | None = None
        self._first = 0.0
        self._elapsed = 0.0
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

    def labelled(self, end: End, intervals: Iterable[Interval] | None, rest: str | None = REST) -> Iterator[Part]:
        """Give the spans of the recording's intervals, and then its `end`. With None, nobody has annotated it."""
        if intervals is None:
            yield end._replace(unannotated=True, rest=REST)
            return
        given = Spool[Interval]()
        self._elapsed = end.stretch.elapsed if end.stretch else 0.0
        for interval in intervals:
            if not self._is_of_another_stretch(interval, end):
                given.add(interval, SPAN_BYTES + len(interval.label))
        markers = Counter[str]() if self._keeps_markers else self._markers(given)
        kept = (interval for interval in self._settled(given, end) if interval.label not in markers)
        found = sorted_spans(self._spans(kept, end))
        for spans in batched(found, lambda span: SPAN_BYTES + len(span[2])):
            yield RawSpans(f"The intervals of {quote(end.name)}", spans)
        yield end._replace(labelled=True, rest=rest, markers=list(markers.elements()))

    @property
    def _rate(self) -> float | None:
        return self._given_rate or self._clock.rate

    @property
    def _seconds(self) -> float | None:
        """How long the recording lasts, if that is known."""
        if self._ticks is not None:
            return self._last - self._first + (1 / self._rate if self._rate else 0)
        return self.length / self._rate if self._rate else None

    @property
    def _start(self) -> float:
        """The time of the first row, by the recording's own clock."""
        return self._clock.origin if self._ticks is None else self._first

    @property
    def _first_second(self) -> float:
        """The time of the first row, for intervals in seconds."""
        return self._elapsed + (self._first if self._clock.kind == "seconds" else 0.0)

    @property
    def _time_of_day(self) -> float | None:
        """The first row's seconds since midnight, if the file has them apart from a column of seconds."""
        if self._clock.kind == "local" or (self._ticks is None and self._start):
            return self._start % _DAY
        return None

    def _is_of_another_stretch(self, interval: Interval, end: End) -> bool:
        """Whether an interval lies beyond a pause at which this document begins or ends."""
        if not end.stretch or interval.unit not in ("seconds", "local"):
            return False
        first, stop = self._rows(interval, end)
        return (stop <= 0 and end.stretch.number > 1) or (first >= self.length and not end.stretch.is_last)

    def _markers(self, intervals: Spool[Interval]) -> Counter[str]:
        """Count the moments, such as Lights off, that only mark a place among intervals that last.

        Such a label never lasts. It stands once, or in a recording that is scored throughout, as a hypnogram is.
        """
        moments = Counter(interval.label for interval in intervals if interval.start == interval.end)
        covered = 0.0
        for interval in intervals if moments else ():
            if interval.start != interval.end:
                del moments[interval.label]
                whole = self.length if interval.unit.startswith("index") else self._seconds
                covered += max(0, interval.end - interval.start) / (whole or math.inf)
        return Counter({label: count for label, count in moments.items() if covered > 0.5 or (covered and count == 1)})

    def _settled(self, intervals: Spool[Interval], end: End) -> Iterator[Interval]:
        """Check the units that nothing states against the recording, and turn a clock's readings into seconds."""

        def unstated(unit: str) -> Iterator[Interval]:
            return (interval for interval in intervals if interval.unit == unit and not interval.stated)

        if (reach := max((interval.end for interval in unstated("index")), default=None)) is not None:
            self.counts_rows = not self._may_be_time(reach)
        if first := next(unstated("seconds"), None):
            earliest = min(interval.start for interval in unstated("seconds"))
            self._refuse_serial_dates(first.place, earliest, max(interval.start for interval in unstated("seconds")))
        by_clock = False
        if first := next(unstated("clock"), None):
            since_start = all(self._holds(each._replace(unit="seconds")) for each in unstated("clock"))
            by_clock = all(self._holds(self._since_start(each)) for each in unstated("clock"))
            if since_start == by_clock and self._seconds and not (by_clock and self._time_of_day == 0):
                raise LongRNNError(
                    f"{first.place}: its times could count from the start of {quote(end.name)} or be the time of day, "
                    f"and {'both fit' if by_clock else 'by neither do all lie within it'}. Pass --label-unit seconds "
                    "or --label-unit clock."
                )
        for interval in intervals:
            if interval.unit != "clock":
                yield interval
            elif by_clock or interval.stated:
                yield self._by_clock(interval, end)
            else:
                yield checked(interval._replace(unit="seconds"))

    def _may_be_time(self, reach: float) -> bool:
        """Whether whole numbers up to `reach` could be seconds or milliseconds, and would then mean other rows.

        Times may run past the end, since recordings get cropped. They are ruled out where they overshoot by a larger
        factor than rows fall short.
        """
        if not (seconds := self._seconds):
            return False
        rate = self.length / seconds
        if math.isclose(self.length, seconds, abs_tol=0.5) and not self._first_second:
            return False
        as_milliseconds = round(rate) > _MILLISECONDS and reach <= _MILLISECONDS * (seconds + 1)
        return as_milliseconds or 0 <= reach - self._first_second <= seconds * max(2, math.sqrt(rate))

    def _refuse_serial_dates(self, place: str, earliest: float, latest: float) -> None:
        """Refuse numbers that would fit the recording as a spreadsheet's days."""
        if not times.are_serial_dates(earliest, latest) or (latest - earliest) * _DAY > (self._seconds or 0):
            return
        distance = abs(times.of_serial_date(earliest) - self._start)
        if self._clock.kind == "seconds" or distance <= (self._seconds or 0) + _DAY:
            raise LongRNNError(
                f"{place}: times such as {earliest} look like a spreadsheet's dates, which count days. Save them like "
                "2024-03-31 22:05:00 or, if they are seconds, pass --label-unit seconds."
            )

    def _holds(self, interval: Interval | None) -> bool:
        """Whether an interval in seconds lies in the recording, at least in part."""
        if interval is None or interval.end < interval.start:
            return False
        return interval.end >= self._first_second and interval.start - self._first_second <= (self._seconds or 0)

    def _since_start(self, interval: Interval) -> Interval | None:
        """An interval by the clock as one in seconds, on the first day that the recording has it."""
        if self._time_of_day is None or interval.start >= _DAY:
            return None
        length = interval.end - interval.start + _DAY * (interval.end < interval.start)
        start = (interval.start - self._time_of_day + _SLACK) % _DAY - _SLACK
        if start > (self._seconds or 0) and start + length > _DAY:  # it began before the recording did
            start -= _DAY
        start += self._first_second
        return interval._replace(start=start, end=start + length, unit="seconds")

    def _by_clock(self, interval: Interval, end: End) -> Interval:
        if (moved := self._since_start(interval)) is None or (self._seconds or 0) > _DAY:
            raise LongRNNError(
                f"{interval.place}: a time of day must be before 24:00, and {quote(end.name)} must state when it began "
                "and last under a day. Give timestamps, or seconds."
            )
        return moved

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
            self._report(first_outside, outside, end, all_of_them=not (any_inside or end.stretch))

    def _report(self, place: str, count: int, end: End, *, all_of_them: bool) -> None:
        lasting = f", or {self.length / self._rate:,.6g} s" if self._rate else ""
        extent = f"{quote(end.name)}, which has {self.length:,} rows{lasting}"
        if all_of_them:
            raise LongRNNError(
                f"{place}: the intervals lie outside {extent}. Check their unit. "
                "If their file states a wrong start, pass --label-unit seconds."
            )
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
        if interval.unit == "seconds" and interval.origin is not None and kind == "local":
            return self._start - interval.origin
        if interval.unit == "seconds":
            return self._first_second
        if kind == "seconds":
            raise LongRNNError(f"{interval.place} is a timestamp, and {quote(end.name)} has no date. Give seconds.")
        if kind != interval.unit:
            raise LongRNNError(
                f"{interval.place}: only one of this and {quote(end.name)} has a time zone. Give both one, or neither."
            )
        return self._start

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
