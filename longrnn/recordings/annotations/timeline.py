"""The rows of a recording that intervals cover. A unit that nothing states is taken only if no other fits."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES, batched
from longrnn.files.parts import REST, Clock, End, Part, RawSpans, Rows, Understood
from longrnn.files.spool import Spool, sorted_spans
from longrnn.recordings.annotations.intervals import Annotations, Interval, Stretch
from longrnn.recordings.tables import times
from longrnn.system.column import Column

_SLACK = 1e-6
"""The seconds by which a row may precede an interval's edge and count as on it, since both were rounded."""
_TICKS = 1e9
"""Times are searched as whole nanoseconds from the first row."""
_DAY = 86_400
_MILLISECONDS = 1000
_READ_AS = {"rows": "rows from 0", "seconds": "time from the start", "clock": "times of day"}

log = logging.getLogger(__name__)


class Timeline:
    """When each row of one recording was taken."""

    def __init__(self, rate: float | None) -> None:
        """`rate` takes the place of the one that the file states."""
        self.length = 0
        self.stretch: Stretch | None = None
        self._rate = rate
        self._clock = Clock()
        """Its `origin` is the time of the first row."""
        self._ticks: Column | None = None
        self._last = -np.inf
        self._disorder = ""
        self._name = ""
        self._units: dict[str, None] = {}
        """Those that the intervals turned out to have."""

    def add(self, rows: Rows) -> None:
        """Take the recording's next rows."""
        seconds = rows.clock.times
        if not self.length:
            self._rate = self._rate or rows.clock.rate
            self._clock = rows.clock if seconds is None else rows.clock._replace(origin=float(seconds[0]))
            self._ticks = None if seconds is None else Column(np.int64)
        self.length += len(rows.values)
        if seconds is not None and self._ticks is not None:
            if not self._disorder and (back := np.flatnonzero(np.diff(seconds, prepend=self._last) < 0)).size:
                self._disorder = f"{rows.place}: {back[0]} rows on, the time goes back"
            self._ticks.append(np.rint((seconds - self._clock.origin) * _TICKS).clip(0, 2**62))
            self._last = float(seconds[-1])

    def labelled(self, end: End, annotations: Annotations, markers: Counter[str] | None) -> Iterator[Part]:
        """Give the spans of the recording, and then its `end`. Given `markers`, count those there, and omit them."""
        if annotations.intervals is None:
            yield end._replace(unannotated=True, rest=REST)
            return
        self._name = quote(end.name)
        spans = self._spans(self._settled(annotations.intervals))
        for unit in self._units:
            yield Understood(f"The intervals are read as {_READ_AS.get(unit, 'timestamps')}.")
        omitted = Counter[str]()
        if markers is not None:
            omitted = self._markers(spans)
            markers.update(omitted)
        ordered = sorted_spans(span[:3] for span in spans if span[2] not in omitted)
        for batch in batched(ordered, lambda span: SPAN_BYTES + len(span[2])):
            yield RawSpans(f"The intervals of {self._name}", batch)
        yield end._replace(labelled=True, rest=annotations.rest)

    def may_be_time(self, reach: float) -> bool:
        """Say whether whole numbers up to `reach` could be seconds or milliseconds, and would then mean other rows.

        Times may run past the end, since recordings get cropped. They are ruled out where they overshoot by a larger
        factor than rows fall short.
        """
        seconds = self._seconds
        if not seconds or (math.isclose(self.length, seconds, abs_tol=0.5) and not self._first_second):
            return False
        rate = self.length / seconds
        as_milliseconds = round(rate) > _MILLISECONDS and reach <= _MILLISECONDS * (seconds + 1)
        return as_milliseconds or 0 <= reach - self._first_second <= seconds * max(2, math.sqrt(rate))

    @property
    def _seconds(self) -> float:
        """How long the recording lasts, or 0 if that is not known."""
        step = 1 / self._rate if self._rate else 0
        return self.length * step if self._ticks is None else self._last - self._clock.origin + step

    @property
    def _has_seconds(self) -> bool:
        """Whether it is a table with a column of seconds, by which intervals in seconds then count."""
        return self._ticks is not None and self._clock.kind == "seconds"

    @property
    def _first_second(self) -> float:
        """The time of the first row, for intervals in seconds."""
        return self.stretch.elapsed if self.stretch else self._clock.origin * self._has_seconds

    def _settled(self, intervals: Iterable[Interval]) -> Iterator[Interval]:
        """Refuse a spreadsheet's dates, and turn readings such as 01:20:00 into seconds."""

        def unstated(unit: str) -> Iterator[Interval]:
            return (interval for interval in intervals if interval.unit == unit and not interval.stated)

        if first := next(unstated("seconds"), None):
            earliest = min(interval.start for interval in unstated("seconds"))
            latest = max(interval.end for interval in unstated("seconds"))
            if times.are_serial_dates(earliest, latest) and latest - earliest < self._seconds / _DAY + 1:
                raise LongRNNError(
                    f"{first.place}: times such as {earliest} look like a spreadsheet's dates, which count days. Save "
                    "them like 2024-03-31 22:05:00 or, if they are seconds, pass --label-unit seconds."
                )
        by_clock = True
        if first := next(unstated("clock"), None):
            since_start = all(map(self._holds, unstated("clock")))
            by_clock = all(self._holds(self._by_clock(interval)) for interval in unstated("clock"))
            if since_start == by_clock and self._seconds and not (by_clock and self._clock.origin % _DAY == 0):
                raise LongRNNError(
                    f"{first.place}: its times could count from the start of {self._name} or be the time of day, "
                    f"and {'both fit' if by_clock else 'by neither do all lie within it'}. Pass --label-unit seconds "
                    "or --label-unit clock."
                )
        for interval in intervals:
            unit = "seconds" if interval.unit == "clock" and not by_clock else interval.unit
            self._units[unit] = None
            if unit != "clock":
                yield interval
            elif (moved := self._by_clock(interval)) and self._seconds <= _DAY:
                yield moved
            else:
                raise LongRNNError(
                    f"{interval.place}: a time of day must be before 24:00, and {self._name} must state when it began "
                    "and last under a day. Give timestamps, or seconds."
                )

    def _holds(self, interval: Interval | None) -> bool:
        """Whether an interval in seconds lies in the recording, at least in part."""
        first = self._first_second
        return interval is not None and max(interval.start, first) <= min(interval.end, first + self._seconds)

    def _by_clock(self, interval: Interval) -> Interval | None:
        """Times of day as seconds, on the first day that the recording has them. None if it has no time of day."""
        _, _, kind, origin = self._clock
        if interval.start >= _DAY or not (kind == "local" or (origin and self._ticks is None)):
            return None
        length = interval.end - interval.start + _DAY * (interval.end < interval.start)
        start = (interval.start - origin % _DAY + _SLACK) % _DAY - _SLACK
        if start > self._seconds and start + length > _DAY:  # it began before the recording did
            start -= _DAY
        start += self._first_second
        return interval._replace(start=start, end=start + length, unit="seconds")

    def _spans(self, intervals: Iterable[Interval]) -> Spool[tuple[int, int, str, bool]]:
        """The rows of each interval as far as the recording has them, its label, and whether it lasts."""
        spans = Spool[tuple[int, int, str, bool]]()
        begins = not self.stretch or self.stretch.number == 1
        ends = not self.stretch or self.stretch.is_last
        outside = 0
        example = None
        for interval in intervals:
            first, stop = self._rows(interval)
            if max(0, first) < min(stop, self.length):
                span = max(0, first), min(stop, self.length), interval.label, interval.start < interval.end
                spans.add(span, SPAN_BYTES + len(interval.label))
            if (begins and first < 0) or (ends and (stop > self.length + 1 or first >= self.length)):
                outside += 1
                example = example or interval
        if example:
            lasting = f", or {self._seconds:,.6g} s" if self._seconds else ""
            extent = f"{self._name}, which has {self.length:,} rows{lasting}"
            if not self.stretch and len(spans) < (1 if example.stated else outside):
                raise LongRNNError(
                    f"{example.place}: {outside:,} intervals lie outside {extent}. Name their unit in the header, as "
                    "in start (ms). If they are seconds from its start, pass --label-unit seconds."
                )
            log.warning(f"{example.place}: intervals that reach beyond {extent}, and are cut to it: {outside:,}.")
        return spans

    def _markers(self, spans: Spool[tuple[int, int, str, bool]]) -> Counter[str]:
        """Count the moments, such as Lights off, that only mark a place among intervals that last.

        Such a label never lasts. It stands once, or in a recording that is scored throughout, as a hypnogram is.
        """
        moments = Counter(label for _, _, label, lasts in spans if not lasts)
        covered = 0.0
        for start, stop, label, lasts in spans if moments else ():
            if lasts:
                del moments[label]
                covered += (stop - start) / self.length
        return Counter({label: count for label, count in moments.items() if covered > 0.5 or (covered and count == 1)})

    def _rows(self, interval: Interval) -> tuple[int, int]:
        if not interval.start <= interval.end:
            raise LongRNNError(
                f"{interval.place}: the interval ends before it starts. Mend it, or name the column duration."
            )
        if interval.unit != "rows":
            zero = self._zero(interval)
            first = self._row_at(interval.start - zero)
            return first, max(first + 1, self._row_at(interval.end - zero))
        first = int(interval.start)
        stop = max(first + 1, int(interval.end))
        if first < 0 or stop > self.length or interval.start % 1 or interval.end % 1:
            raise LongRNNError(
                f"{interval.place}: rows {interval.start:,.15g} to {interval.end:,.15g} are not all in {self._name}, "
                f"which has {self.length:,}. Rows count from 0, without the end. For times, pass --label-unit seconds."
            )
        return first, stop

    def _zero(self, interval: Interval) -> float:
        """The time of the first row, as the interval counts it."""
        if self._disorder:
            raise LongRNNError(f"{self._disorder}. Sort the rows, or part them with --document-column.")
        _, _, kind, origin = self._clock
        if self._ticks is None and not self._rate:
            raise LongRNNError(
                f"{interval.place} is a time, and {self._name} does not say when its rows were taken. "
                "Name its --time-column, or give its --sample-rate."
            )
        if interval.unit in ("seconds", "clock"):
            return self._first_second if interval.origin is None or kind != "local" else origin - interval.origin
        if kind == "seconds":
            raise LongRNNError(f"{interval.place} is a timestamp, and {self._name} has no date. Give seconds.")
        if kind != interval.unit:
            raise LongRNNError(
                f"{interval.place}: only one of this and {self._name} has a time zone. Give both one, or neither."
            )
        return origin

    def _row_at(self, seconds: float) -> int:
        """The first row from so many seconds after the first on. It may lie outside the recording."""
        seconds = min(max(seconds, -1e9), 4e9)
        rate = self._rate or 0
        if self._ticks is None:
            return round(seconds * rate)
        if seconds < -_SLACK:
            return min(-1, round(seconds * rate))
        if (beyond := seconds - (self._last - self._clock.origin)) > _SLACK:
            return self.length + max(0, round(beyond * rate) - 1)
        return self._ticks.search(max(0, round((seconds - _SLACK) * _TICKS)))
