"""When a run validates and stops, and which of its models is the best."""

import bisect
import dataclasses
import math
from dataclasses import dataclass
from typing import Protocol, Self

from longrnn.config import Stopping
from longrnn.own_code import OWN_METRIC, Scores
from longrnn.system.units import counted

_PATIENCE = 6
_EPOCHS = 100
_LEAST_STEPS = 1000
_EPOCHS_UNWATCHED = 20
_LEAST_STEPS_UNWATCHED = 300
"""Without validation nothing guards against overfitting, so the default run is shorter."""
_VALIDATIONS_A_DOUBLING = 16
"""By default a long run validates so often while its steps double, since it then changes ever more slowly."""

GOING_ON = "To go on, run the same command with a higher --steps, --epochs, --minutes or --patience."


class Epochs(Protocol):
    """How a task's steps fall into passes over its data."""

    steps_per_epoch: int

    def epoch(self, step: int) -> int:
        """Give the pass that a step belongs to, both counted from 0."""


@dataclass
class Progress:
    """How far a run has come. A checkpoint stores it as JSON."""

    step: int = 0
    seconds: float = 0.0
    best: Scores | None = None
    """The step and scores of the best scheduled validation."""
    worse: int = 0
    """The number of scheduled validations since the best."""
    loss: float = 0.0
    positions: int = 0
    """The summed loss and its positions since the last row of metrics."""
    added: list[float] = dataclasses.field(default_factory=list)
    """Likewise the sums of the losses that the network adds, and last their weight."""
    norm: float | None = None
    """The norm of the last gradient that was applied."""
    skipped: int = 0
    streak: int = 0
    """Steps that were not finite: in all, and since the last that was."""
    unfinished: bool = False
    """Whether a signal cut short this step's validation."""


@dataclass(frozen=True)
class Limits:
    """The rules by which a run validates, chooses its best model and stops."""

    settings: Stopping
    lanes: Epochs
    eval_every: int

    @classmethod
    def of(cls, settings: Stopping, lanes: Epochs, train_positions: int, valid_positions: int) -> Self:
        """Fill in the defaults. `eval_every` depends on the data alone, so that raising a limit changes no choice."""
        if not (settings.steps or settings.epochs or settings.minutes or (settings.patience and valid_positions)):
            epochs = _EPOCHS if valid_positions else _EPOCHS_UNWATCHED
            least = _LEAST_STEPS if valid_positions else _LEAST_STEPS_UNWATCHED
            steps = max(epochs * lanes.steps_per_epoch, least)
            settings = dataclasses.replace(settings, steps=steps, patience=_PATIENCE)
        # About once an epoch, within bounds, and seldom enough to take about a tenth of the time.
        seldom = 4 * lanes.steps_per_epoch * valid_positions / train_positions
        every = 50 * math.ceil(max(min(lanes.steps_per_epoch, 500), seldom) / 50)
        return cls(settings, lanes, settings.eval_every or every)

    def next_validation(self, step: int) -> int:
        """Give the first step after this one at which a validation is scheduled."""
        every = self.eval_every
        if not self.settings.eval_every:
            every <<= max(0, (step // (every * _VALIDATIONS_A_DOUBLING)).bit_length() - 1)
        return step - step % every + every

    def steps_left(self, step: int, most: int) -> int:
        """Count the steps from this one on, up to `most`, that --steps and --epochs allow."""
        settings = self.settings
        most = min(most, settings.steps - step) if settings.steps else most
        if settings.epochs and self.lanes.epoch(step + most - 1) >= settings.epochs:
            return bisect.bisect_left(range(step, step + most), settings.epochs, key=self.lanes.epoch)
        return most

    def reached(self, progress: Progress) -> str | None:
        """Say why the run is over, if it is."""
        settings = self.settings
        if settings.steps and progress.step >= settings.steps:
            return f"the limit of {counted(settings.steps, 'step')}"
        if settings.epochs and self.lanes.epoch(progress.step) >= settings.epochs:
            return f"the limit of {counted(settings.epochs, 'epoch')}"
        if settings.minutes and progress.seconds >= 60 * settings.minutes:
            return f"the limit of {counted(settings.minutes, 'minute')}"
        if settings.patience and progress.worse >= settings.patience:
            return f"{counted(progress.worse, 'validation')} without a better one"
        return None

    @property
    def most_steps(self) -> int | None:
        """The step at which the run ends at the latest, or None if only time or patience ends it."""
        steps = (self.settings.steps, (self.settings.epochs or 0) * self.lanes.steps_per_epoch)
        return min(filter(None, steps), default=None)

    def share_done(self, progress: Progress) -> float | None:
        """Give the share that is used up of the nearest limit, among those that are known in advance."""
        pairs = ((progress.step, self.most_steps), (progress.seconds / 60, self.settings.minutes))
        return max((min(1, done / limit) for done, limit in pairs if limit), default=None)

    def is_better(self, scores: Scores, best: Scores | None) -> bool:
        """Say whether a validation beats the best so far by the metric. A tie goes to the lower loss."""
        return best is None or self._rank(scores) > self._rank(best)

    def is_worse(self, scores: Scores, best: Scores | None) -> bool:
        """Say whether the best so far beats it. Of models that the scores cannot tell apart, the later is kept."""
        return best is not None and self.is_better(best, scores)

    def _rank(self, scores: Scores) -> tuple[float, float]:
        name = OWN_METRIC if OWN_METRIC in scores else self.settings.metric
        value = 0 if name == "loss" else scores.get(name)
        return -math.inf if value is None or math.isnan(value) else value, -scores["loss"]
