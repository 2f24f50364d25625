"""What a classifier's outputs stand for."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from longrnn.system.files import Json

SCHEME = "documents"
_EVEN = 0.5


@dataclass(frozen=True, eq=False)
class DocumentClasses:
    """The classes of whole documents: one for each, or any number of them."""

    classes: list[str]
    shares: np.ndarray
    """Each one's share of the training documents. They are the probabilities for an empty document."""
    several: bool
    """Whether each is learned as yes or no."""
    as_json: bool
    """Whether users gave them as numbers or as true and false, and get them back so."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The same names."""
        return tuple(self.classes)

    def values(self) -> list[Any]:
        """Give each class as users wrote it."""
        return list(map(json.loads, self.classes)) if self.as_json else self.classes

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        """Flag the classes that `[document, class]` predict."""
        if self.several:
            return probabilities > _EVEN
        return np.arange(len(self.classes)) == probabilities.argmax(1)[:, None]

    def describe_outputs(self) -> Json:
        """Describe all but the names as JSON."""
        return {"scheme": SCHEME, "shares": self.shares.tolist(), "several": self.several, "as_json": self.as_json}

    @classmethod
    def restore_outputs(cls, about: Json) -> Self:
        """Rebuild stored classes. Damage raises ValueError or KeyError."""
        shares = np.array(about["shares"], np.float64).reshape(len(about["classes"]))
        return cls(about["classes"], shares, about["several"], about["as_json"])
