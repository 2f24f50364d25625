"""What the readers of sampled signals share: naming and choosing channels, and giving their samples as rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.files.batches import batch_rows
from longrnn.files.input_file import File
from longrnn.files.parts import Clock, Rows
from longrnn.recordings.tables.columns import Finder
from longrnn.recordings.tables.table import VALUE_BYTES


class Channels:
    """The channels of a file that `--feature-columns` or the model names, and by default all."""

    def __init__(self, labels: Iterable[str | None], file: File, reading: Reading) -> None:
        """A channel that has no label, or an earlier one's, gets its number."""
        names: dict[str, str] = {}
        for number, label in enumerate(labels):
            name = label if label and label.casefold() not in names else f"{label or ''} {number}".strip()
            names[name.casefold()] = name
        if not names:
            raise LongRNNError(f"{file.name} has no signal. If it holds annotations, give it with --labels.")
        self._file = file
        self.names = reading.feature_columns or list(names.values())
        self.indices = Finder(list(names.values()), file.name).features(self.names)
        self.block_rows = batch_rows(VALUE_BYTES * len(names))

    def rows(self, blocks: Iterable[np.ndarray], clock: Clock, units: Sequence[str] = ()) -> Iterator[Rows]:
        """Give blocks of `[sample, channel]` as parts."""
        length = 0
        for values in blocks:
            yield Rows(f"{self._file.name}, from sample {length}", values, self.names, clock=clock, units=units)
            length += len(values)

    def held(self, samples: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Join channels that last equally long into blocks at the fastest one's rate. The others hold each sample."""
        length = max(map(len, samples))
        for start in range(0, length, self.block_rows):
            rows = np.arange(start, min(start + self.block_rows, length))
            yield np.stack([own[rows * len(own) // length] for own in samples], axis=1)
