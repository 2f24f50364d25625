"""The labels that recordings come with, to be plotted beside the predicted ones."""

import functools
import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from longrnn.config import Reading
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import starting_in
from longrnn.data.read import read_labelled
from longrnn.errors import LongRNNError, Unlabelled
from longrnn.files.charsets import STDIN
from longrnn.files.folders import list_files
from longrnn.recordings.settings import RecordingReading
from longrnn.system.files import StrPath

_MOST_RECORDINGS = 10_000

log = logging.getLogger(__name__)


class Gold(NamedTuple):
    """A recording's given spans."""

    spans: Callable[[], Iterator[np.ndarray]]
    """Reads them in batches, with offsets that count from the recording's start."""
    labels: Sequence[str]


def given_labels(inputs: Sequence[StrPath], reading: Reading, scheme: str) -> dict[str, Gold]:
    """Read the input again for its labels, by the recording's name. A name that stands twice gets none."""
    if not all(file != STDIN and file.is_file() for source in inputs for file in list_files(source)):
        if RecordingReading.within(reading).labels:
            raise LongRNNError("--labels can be plotted only beside files, and the input is a pipe. Save it.")
        return {}
    try:
        raw = read_labelled(inputs, reading, scheme)
    except LongRNNError as error:
        if RecordingReading.within(reading).labels:
            raise
        if not isinstance(error, Unlabelled):
            log.warning(f"The input's own labels are not plotted. {error}")
        return {}
    names = list(itertools.islice(raw.recordings, _MOST_RECORDINGS))
    counts = Counter(names)
    spans = (functools.partial(_spans, raw, document) for document in range(len(names)))
    return {name: Gold(own, raw.labels) for name, own in zip(names, spans, strict=True) if counts[name] == 1}


def _spans(raw: RawCorpus, document: int) -> Iterator[np.ndarray]:
    start, stop = raw.offsets.read(document, document + 2).tolist()
    for level in raw.levels:
        for spans in starting_in(level, start, stop):
            spans["start"] -= start
            spans["end"] -= start
            yield spans
