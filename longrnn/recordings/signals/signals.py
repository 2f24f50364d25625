"""What the readers of sampled signals share: choosing channels by name, and labelling by the file's annotations."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.files.batches import batch_rows
from longrnn.files.input_file import File
from longrnn.files.parts import REST, Clock, End, Part, Rows, Stretch
from longrnn.files.spool import Spool
from longrnn.recordings.annotations.intervals import Interval, Timeline
from longrnn.recordings.tables.columns import Finder

_VALUE_BYTES = 8


def chosen_channels(names: Sequence[str], file: File, reading: Reading) -> list[int]:
    """Give the indices of the channels that `--feature-columns` or the model names, and by default of all."""
    if not names:
        raise LongRNNError(f"{file.name} has no signal. If it holds annotations, give it with --labels.")
    find = Finder(names, file.name)
    return [find(name, "It is one of the model's features.") or 0 for name in reading.feature_columns or names]


def distinct(names: Sequence[str]) -> list[str]:
    """Number the channels that have no name, or an earlier one's."""
    found = []
    taken = set()
    for number, name in enumerate(names):
        found.append(name if name and name.casefold() not in taken else f"{name} {number}".strip())
        taken.add(found[-1].casefold())
    return found


def block_rows(values: int) -> int:
    """Count the rows of a block, if a library decodes so many values for each."""
    return batch_rows(_VALUE_BYTES * values)


class Annotations(NamedTuple):
    """The labels that a recording's own file has."""

    intervals: Sequence[Interval] | Spool[Interval]
    kind: str | None = None
    rest: str | None = REST
    """The label of the other rows, which are unlabelled without one."""
    open_ended: bool = False


class Signal(NamedTuple):
    """The chosen channels of a recording."""

    names: Sequence[str]
    blocks: Iterable[np.ndarray]
    """Each is `[sample, channel]`."""
    clock: Clock
    units: Sequence[str] = ()
    stretch: Stretch | None = None


def parts(file: File, reading: Reading, signal: Signal, annotations: Annotations | None = None) -> Iterator[Part]:
    """Give a recording as one document, with its `annotations` if those were read."""
    timeline = Timeline(None, keeps_markers=reading.overlaps == "keep")
    for values in signal.blocks:
        place = f"{file.name}, from sample {timeline.length}"
        rows = Rows(place, values, reading.feature_columns or signal.names, clock=signal.clock, units=signal.units)
        timeline.add(rows)
        yield rows
    number = f"#{signal.stretch.number}" if signal.stretch else ""
    end = End(file.name, file.name + number, False, file.stem + number, stretch=signal.stretch)
    if annotations is None:
        yield end
        return
    end = end._replace(open_ended=annotations.open_ended, annotation_kind=annotations.kind)
    yield from timeline.labelled(end, annotations.intervals or None, annotations.rest)
