"""What training reports: its plan, and then its progress. Nothing here imports JAX."""

from dataclasses import dataclass
from typing import Any

from longrnn.own_code import Row, Scores


@dataclass(frozen=True)
class Plan:
    """How a run will use the machine, and what its data holds. `dataclasses.asdict` gives `longrnn plan --json`."""

    fits: bool
    """Whether the run fits in the memory that it may use."""
    peak_bytes: int
    """The most memory that the run will hold: the accelerator's or, on a CPU, the whole process's."""
    memory_bytes: int
    """The most memory that the run may hold."""
    breakdown: dict[str, int]
    """The bytes of each part of `peak_bytes`."""
    window: int
    """The most positions of a lane that are on the device at once."""
    lanes: int
    """The most lanes that are on the device at once."""
    remat: bool
    """Whether activations are recomputed in the backward pass, to save memory."""
    kernel: str
    """native, cuda or portable."""
    device: str
    """The device and the kernel, in words."""
    settings: dict[str, Any]
    """All the settings, with the defaults that suit the data. Your own code is described, as in `own (lion)`."""
    parameters: int
    """The number of weights."""
    seconds_per_step: float
    """A rough estimate, from the operation count and this machine's matrix-product rate."""
    steps_per_epoch: int
    """The updates in one pass over the training data."""
    most_steps: int | None
    """The step at which the run ends at the latest, or None if only --minutes or --patience ends it."""
    documents: int
    """The labelled training documents as given, before any are held out."""
    positions: int
    """The positions in those documents."""
    spans: int
    """The spans in those documents."""
    data: dict[str, dict[str, Any]]
    """Counts, lengths and labels of the parts `train` and `valid`."""
    warnings: list[str]
    """What looks wrong in the data or the settings, but does not stop the run."""
    advice: str | None
    """If it does not fit: why, and settings that would."""
    features: list[str] | None = None
    """The columns that are learned from, if the data is numbers."""
    host_bytes: int = 0
    """The host memory that the run takes beside an accelerator's. On a CPU, `peak_bytes` has it all."""
    excerpt: str | None = None
    """A little of the training data as it was read, with its labels, as in `[Ada|PER] ran`."""


class Listener:
    """Hears how a run goes. This one stays silent."""

    def planned(self, plan: Plan, compile_seconds: float) -> None:
        """Hear the plan, before the first step."""

    def advanced(self, step: int, share_done: float | None) -> None:
        """Hear that a step has been taken."""

    def evaluated(self, row: Row, is_best: bool) -> None:
        """Hear the row of metrics of each validation or, if there is no such data, of when it would have been."""

    def finished(self, reason: str, kept: Scores) -> None:
        """Hear why the run has ended, and the step and the scores of the model that was kept."""
