"""What a run has recorded about its model: the rows of its log, and the kept model's validation scores."""

import json
import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from longrnn.errors import RunError
from longrnn.own_code import Row, Scores
from longrnn.system.files import RUN_FILE
from longrnn.system.remote import Remote

METRICS = "metrics.jsonl"
VALIDATION = "validation.json"
_NOT_SCORES = ("details", "stretches", "run_ended_at")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class History:
    """The content of a run's log and of its note on validation. Both are empty for a model folder by itself."""

    metrics: bytes = b""
    validation: bytes = b""

    @classmethod
    def read(cls, place: Path | Remote) -> Self:
        """Read those of a run folder, or of the run that a model folder is in. A model is usable without them."""
        try:
            run = run_of(place)
            return cls(_content(run / METRICS), _content(run / VALIDATION))
        except (OSError, RunError) as error:
            log.warning(f"The model's history is empty, since its run's log cannot be read. {error}")
            return cls()

    def scores(self, training: Scores) -> Scores:
        """Give the scores that a model folder records, with the run's details if those are of the same model."""
        if "loss" not in training:
            return {}
        try:
            noted = json.loads(self.validation)
            same = all(noted[name] == training[name] for name in ("step", "loss"))
        except (ValueError, KeyError, TypeError):
            same = False
        return flat_scores(noted | training if same else training)


def run_of(place: Path | Remote) -> Path | Remote:
    """Give the run folder whose `model` folder `place` is, and otherwise `place` itself."""
    is_in_a_run = place.name == "model" and (place.parent / RUN_FILE).is_file()
    return place.parent if is_in_a_run else place


def flat_scores(scores: Scores) -> Scores:
    """Give validation scores as users see them: with their details, such as `labels`, and no quoted data."""
    return {name: value for name, value in (scores.get("details", {}) | scores).items() if name not in _NOT_SCORES}


def without_quotes(scores: Scores) -> Scores:
    """Give validation scores without the stretches of data that their details quote."""
    if "stretches" not in scores.get("details", {}):
        return scores
    return scores | {"details": scores["details"] | {"stretches": []}}


def whole_rows(metrics: bytes) -> list[Row]:
    """Parse the content of metrics.jsonl, without any row that a kill has cut short."""
    return [json.loads(line) for line in metrics.splitlines(keepends=True) if step_of(line) < math.inf]


def step_of(line: bytes) -> float:
    """Give the step of a line of metrics.jsonl, or infinity if the line is not whole."""
    try:
        return float(json.loads(line)["step"]) if line.endswith(b"\n") else math.inf
    except (ValueError, KeyError, TypeError):
        return math.inf


def _content(file: Path | Remote) -> bytes:
    if isinstance(file, Remote):
        return file.read() or b""
    return file.read_bytes() if file.is_file() else b""
