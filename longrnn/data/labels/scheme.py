"""A kind of labels that data can have, such as spans or a label a row, and how such data is read and prepared."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from longrnn.config import Config, Overlaps, Reading
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import clipped
from longrnn.settings import Values

LACKING = -1
"""The target of a position whose gold label the model lacks."""
UNLABELLED = -2
"""The target of a position that nobody has labelled."""

LABELS_HINT = 'A labelled record looks like {"text": "Ada ran", "spans": [{"start": 0, "end": 3, "label": "PER"}]}.'
RESULTS = ("spans", "probabilities", "intervals")
"""The forms that the results of any spans can take."""

Fold = Literal["none", "case", "blanks"]
"""What counts as the same: ASCII letters of either case; or all blanks, but for the line end that ends a paragraph."""


class Preparation:
    """The steps from labelled data as it is read to training data, in their order. Most schemes need none of them."""

    def overlaps(self, reading: Reading) -> Overlaps | None:
        """Choose the default of `--overlaps`, if that depends on other settings."""
        return None

    def clipped(
        self, spans: np.ndarray, start: int | np.ndarray, stop: int | np.ndarray, labels: list[str]
    ) -> np.ndarray:
        """Give what is left of each span in `[start, stop)`."""
        return clipped(spans, start, stop)

    def warnings(self, data: RawCorpus, *, training: bool) -> Iterable[str]:
        """Warn of labels that seem wrong, or refuse them: once for any data as it is read, and again for `training`."""
        return ()

    def augmented(self, train: RawCorpus, data: RawCorpus, config: Config) -> RawCorpus:
        """Add to the training part of `data` whatever follows from it."""
        return train

    def fold(self, config: Config) -> Fold:
        """Say which characters the alphabet takes for the same."""
        return "none"


@dataclass(frozen=True)
class Scheme:
    """What readers, writers and messages know of a kind of labels. The defaults are those of plain spans."""

    name: str
    """Its key among a wing's `schemes`, which formats call for and models store."""
    noun: str = "spans"
    """What its labels are called in messages."""
    hint: str = LABELS_HINT
    """The advice for data that has no span."""
    results: tuple[str, ...] = RESULTS
    """The forms that its results can take, which decide the formats that can hold them."""
    overlaps: Overlaps = "error"
    """The default of `--overlaps`."""
    labels: tuple[str, ...] = ()
    """Those that every model has, whatever its data."""
    outer_label: str | None = None
    """The label whose spans enclose the others, on a second level. Between them, the automaton has state 0."""
    by_row: bool = False
    """Whether a label belongs to each position by itself. A span is then only a run of them, and may be cut."""
    has_rest: bool = False
    """Whether the positions between a recording's intervals need a label of their own."""
    plain_tags: bool = False
    """Whether each span is one word, and its label that word's whole tag."""
    heeds_blanks: Literal["never", "in words", "always"] = "never"
    """When the blanks of a text constrain decoding: `in words` is for input that came as words."""
    learned_as: tuple[str, str] | None = None
    """The schemes whose codecs learn these labels without a CRF and with one, if not its own."""
    column_of: Callable[[str], str] | None = None
    """Gives a label's column, if the data has several. Each is learned on a track of its own."""
    defaults: Values | None = field(default=None, compare=False)
    """The default settings of a tagger, in place of those that are chosen for a text."""
    preparation: Preparation = field(default_factory=Preparation, compare=False)

    def overlap_rule(self, reading: Reading) -> Overlaps:
        """Say what becomes of spans that overlap."""
        return reading.overlaps or self.preparation.overlaps(reading) or self.overlaps
