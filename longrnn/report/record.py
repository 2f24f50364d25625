"""What a report is made from: a run's notes and its log."""

import math
from dataclasses import dataclass
from typing import Self

from longrnn.own_code import Row, Scores
from longrnn.storage.run_folder import RunFolder
from longrnn.training.progress import Plan


@dataclass(frozen=True)
class RunRecord:
    """A run as its folder describes it. The run may be under way."""

    plan: Plan
    rows: list[Row]
    kept: Scores
    """The step and the validation scores of the run's model, or nothing if there is none yet."""
    sources: dict[str, dict[str, str] | None]
    """All that the run is made from but its settings, such as the digest of its data."""

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        """Read a run folder's notes and log."""
        return cls(Plan(**folder.noted("plan")), folder.rows(), folder.noted("validation"), folder.noted("run")["data"])

    def curve(self, column: str) -> list[tuple[int, float]]:
        """Give the steps and the values of one column of the log, where it has a finite number."""
        points = ((row["step"], row.get(column)) for row in self.rows)
        return [(step, value) for step, value in points if isinstance(value, int | float) and math.isfinite(value)]
