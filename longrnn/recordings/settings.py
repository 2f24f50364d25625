"""The settings that only tables and recordings have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from longrnn.errors import LongRNNError, quote
from longrnn.settings import Bounds, Values, WingSettings, setting

LabelUnit = Literal["rows", "seconds", "clock"]
AnnotationKind = Literal["beats", "rhythms", "epochs", "waves"]

_USING = ("eval", "tag")
_OF_NUMBERS = ("tag", "regress", "classify")


@dataclass(frozen=True)
class RecordingReading(WingSettings):
    """How tables, recordings and their intervals are read."""

    group = "reading"

    label_columns: tuple[str, ...] | None = setting(None, tasks=("tag",), remembered=True)
    """Several columns of labels. Each is a track of its own, whose labels are named like stage=REM."""
    time_column: str | None = setting(None, tasks=_OF_NUMBERS, commands=_USING, remembered=True)
    """A table's column of seconds or timestamps, or none. By default one with a name such as time or date."""
    labels: tuple[str, ...] | None = setting(None, tasks=_OF_NUMBERS, commands=_USING)
    """Labelled intervals for recordings: tables of document,start,end,label, Audacity's label files, EDF+ annotations,
    or folders of these. Other rows get the label none. A table of document,label gives each document one label."""
    label_unit: LabelUnit | None = setting(None, tasks=("tag",), commands=_USING)
    """What the times in --labels count: rows, seconds from the start, or the clock's time of day. By default what the
    header says, or the only one that fits."""
    skip_unmatched_labels: bool = setting(False, tasks=_OF_NUMBERS, commands=_USING)
    """Go on if --labels names a recording that the data lacks, though it has one of nearly that name."""
    annotator: str | None = setting(None, tasks=("tag",), commands=_USING, remembered=True)
    """The suffix of a WFDB record's annotations. By default atr, or the only one there is."""
    annotation_kind: AnnotationKind | None = setting(None, tasks=("tag",), commands=_USING, remembered=True)
    """What a WFDB record's annotations are read as. By default the only kind that they can be."""
    decimal: Literal[".", ","] | None = setting(None, tasks=_OF_NUMBERS, commands=_USING)
    """A table's decimal mark. By default the first number with one shows it."""

    @classmethod
    def reconciled(cls, values: Values) -> Values:
        """Refuse `label_columns` beside another source of labels, and take a single one as `label_column`."""
        if values.get("label_columns") is None:
            return values
        names = cls(label_columns=values["label_columns"]).label_columns or ()
        if values.get("label_column") or values.get("labels"):
            other = "--labels" if values.get("labels") else "--label-column"
            raise LongRNNError(f"--label-columns and {other} are both given. Drop one.")
        if len(names) == 1:
            return {**values, "label_column": names[0], "label_columns": None}
        if any("=" in name for name in names):
            raise LongRNNError(f"--label-columns is {quote(names)}. Rename the column with a =.")
        return values

    @classmethod
    def for_model(cls, labels: Sequence[str], scheme: str, given: Values) -> Values:
        """Let intervals that are given take the place of training's columns of labels."""
        return {"label_columns": None} if given.get("labels") else {}


@dataclass(frozen=True)
class RecordingData(WingSettings):
    """What is learned from numbers."""

    group = "data"

    jitter: float | Literal["drift"] = setting(1.0, bounds=Bounds(0, 100), tasks=_OF_NUMBERS)
    """In training, shift each numeric feature by up to this many standard deviations, as a sensor drifts. drift goes as
    far as that feature drifts in the training data. By default it follows the task: drift for tag, and otherwise
    0."""
    point_tolerance: int = setting(0, bounds=Bounds(0), tasks=("tag",))
    """Events of a single row, such as beats, are learned within so many rows of their marks. 0 learns exact rows. By
    default it is --tolerance, or else follows the data."""
    clip: bool = setting(True, tasks=_OF_NUMBERS)
    """Clip a numeric feature's glitches: values far beyond what is usual in the training data under any label. By
    default it follows the task: off for a label a document, which one spike may decide."""
