"""The labels that recordings come with, to be plotted beside the predicted ones."""

import functools
import itertools
import logging
from collections import Counter
from collections.abc import Iterator

import numpy as np

from longrnn.config import Reading
from longrnn.data.read import read_labelled
from longrnn.errors import LongRNNError, Unlabelled
from longrnn.formats.charsets import STDIN
from longrnn.formats.parts import Gold
from longrnn.formats.sources import list_files
from longrnn.raw.corpus import RawCorpus
from longrnn.raw.spans import starting_in
from longrnn.system.files import StrPath

_MOST_RECORDINGS = 10_000

log = logging.getLogger(__name__)


def given_labels(inputs: list[StrPath], reading: Reading, scheme: str) -> dict[str, Gold]:
    """Read the input again for its labels, by the recording's name. A name that stands twice gets none."""
    if not all(file != STDIN and file.is_file() for source in inputs for file in list_files(source)):
        if reading.labels:
            raise LongRNNError("--labels can be plotted only beside files, and the input is a pipe. Save it.")
        return {}
    try:
        raw = read_labelled(inputs, reading, scheme)
    except LongRNNError as error:
        if reading.labels:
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
