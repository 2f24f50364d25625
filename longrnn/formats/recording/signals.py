"""What the readers of sampled signals share: choosing channels by name, and labelling by the file's annotations."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.formats.input_file import File
from longrnn.formats.parts import Clock, End, Part, Rows
from longrnn.formats.recording.intervals import Interval, Timeline
from longrnn.formats.table.columns import Finder

BLOCK_VALUES = 1 << 18


def chosen_channels(names: Sequence[str], file: File, reading: Reading) -> list[int]:
    """Give the indices of the channels that `--feature-columns` or the model names, and by default of all."""
    if not names:
        raise LongRNNError(f"{file.name} has no signal. If it holds annotations, give it with --labels.")
    find = Finder(names, file.name)
    return [find(name, "It is one of the model's features.") or 0 for name in reading.feature_columns or names]


def distinct(names: Sequence[str]) -> list[str]:
    """Number the channels that have no name, or an earlier one's."""
    taken: list[str] = []
    for number, name in enumerate(names):
        taken.append(name if name and name.casefold() not in map(str.casefold, taken) else f"{name} {number}".strip())
    return taken


def parts(
    file: File,
    names: Sequence[str],
    blocks: Iterable[np.ndarray],
    clock: Clock,
    annotations: Sequence[Interval] = (),
    open_ended: bool = False,
) -> Iterator[Part]:
    """Give a recording's `blocks[sample, channel]` as one document, which is labelled if it has `annotations`."""
    timeline = Timeline(None)
    for values in blocks:
        rows = Rows(f"{file.name}, from sample {timeline.length}", values, names, clock=clock)
        timeline.add(rows)
        yield rows
    yield from timeline.labelled(
        End(file.name, file.name, False, file.stem, open_ended=open_ended), annotations or None
    )
