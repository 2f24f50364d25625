"""Whether a file whose name does not say so is a delimited table."""

from longrnn.files.head import Evidence, Head, Recognition
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables import dialect


def recognise(head: Head) -> Recognition | None:
    """Tell a table. It takes less to show one if the settings speak of its columns."""
    reading = head.reading
    own = RecordingReading.within(reading)
    if head.named:
        return None
    # A tagger of words keeps its --label-column too, which says nothing of the text that it is given to tag.
    asked = bool(reading.feature_columns or (head.labelled and reading.label_column) or own.label_columns or own.labels)
    if reading.delimiter or ((head.labelled or asked) and dialect.looks_like_table(head.lines, asked=asked)):
        return Recognition("csv", Evidence.CLEAR if asked or reading.delimiter else Evidence.WEAK)
    return None
