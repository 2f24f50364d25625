"""What the readers of sampled signals share: choosing channels by name, and labelling by the file's annotations."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.formats.batches import batch_rows
from longrnn.formats.input_file import File
from longrnn.formats.parts import Clock, End, Part, Rows
from longrnn.formats.recording.intervals import Interval, Timeline
from longrnn.formats.table.columns import Finder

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


def parts(
    file: File,
    names: Sequence[str],
    blocks: Iterable[np.ndarray],
    clock: Clock,
    annotations: Sequence[Interval] | None = None,
    open_ended: bool = False,
) -> Iterator[Part]:
    """Give a recording's `blocks[sample, channel]` as one document, with its `annotations` if those were read."""
    timeline = Timeline(None)
    for values in blocks:
        rows = Rows(f"{file.name}, from sample {timeline.length}", values, names, clock=clock)
        timeline.add(rows)
        yield rows
    end = End(file.name, file.name, False, file.stem, open_ended=open_ended)
    yield from [end] if annotations is None else timeline.labelled(end, annotations or None)
