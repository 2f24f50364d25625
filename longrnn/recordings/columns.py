"""A table's several columns of labels, each on a track of its own. A label begins with its column: `stage=REM`."""

import dataclasses

from longrnn.data.labels.rows import Rows


def _column_of(label: str) -> str:
    return label.partition("=")[0]


class Columns(Rows):
    """Each column is learned as a label a row is. An empty cell is unlabelled on its own track alone."""

    scheme = dataclasses.replace(
        Rows.scheme,
        name="columns",
        noun="several labels a row",
        hint="Check --label-columns.",
        overlaps="keep",
        has_rest=False,
        column_of=_column_of,
    )
