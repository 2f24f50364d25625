"""What the outputs of a regression stand for."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from longrnn.system.files import Json


@dataclass(frozen=True, eq=False)
class Targets:
    """The numbers that a network predicts. Its output for each is the target less `mean`, divided by `scale`."""

    classes: list[str]
    """The name of each target."""
    mean: np.ndarray
    scale: np.ndarray
    scalar: bool
    """Whether there is one target, which has no axis of its own."""

    labels: ClassVar[tuple[str, ...]] = ()

    def values(self, outputs: np.ndarray) -> np.ndarray:
        """Give a network's outputs `[position, target]` in the targets' own units."""
        return outputs * self.scale + self.mean

    def describe_outputs(self) -> Json:
        """Describe all but the names as JSON."""
        return {"targets": {"mean": self.mean.tolist(), "scale": self.scale.tolist(), "scalar": self.scalar}}

    @classmethod
    def restore_outputs(cls, about: Json) -> Self:
        """Rebuild stored targets. Damage raises ValueError or KeyError."""
        targets = about["targets"]
        mean, scale = np.array([targets["mean"], targets["scale"]], np.float64).reshape(2, len(about["classes"]))
        return cls(about["classes"], mean, scale, targets["scalar"])
