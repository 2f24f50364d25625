"""From the probability of a gene's least certain site to the probability that the whole gene is right.

It is Platt's scaling: a line through the log odds, fitted to the genes that were predicted in validation.
"""

from typing import NamedTuple, Self

import numpy as np

from longrnn.own_code import Scores

_NEARLY_CERTAIN = 1e-3
_PRIOR_WEIGHT = 4.0
"""Holds the line near the usual one where validation has few genes, or all of them are right."""
_NEWTON_STEPS = 25
_LONGEST_STEP = 0.5


class Calibration(NamedTuple):
    """The line. Its defaults are about what the fly and the worm give, and serve a model that had no validation."""

    score_slope: float = 0.7
    score_shift: float = -0.3

    @classmethod
    def of_validation(cls, scores: Scores) -> Self:
        """Take the line that a model's validation scores hold, if they do."""
        return cls(**{name: scores[name] for name in cls._fields if name in scores})

    @classmethod
    def fitted(cls, least: np.ndarray, right: np.ndarray) -> Self:
        """Fit the line to genes' `least` probabilities, and to whether each was `right`."""
        inputs = np.stack([_log_odds(least), np.ones(len(least))], axis=1)
        usual = np.array(cls())
        line = usual
        for _ in range(_NEWTON_STEPS):
            scores = cls(*line)(least)
            gradient = inputs.T @ (scores - right) + _PRIOR_WEIGHT * (line - usual)
            curvature = inputs.T * (scores * (1 - scores)) @ inputs + _PRIOR_WEIGHT * np.eye(2)
            line = line - np.linalg.solve(curvature, gradient).clip(-_LONGEST_STEP, _LONGEST_STEP)
        return cls(*line.round(4).tolist())

    def __call__(self, least: np.ndarray) -> np.ndarray:
        """Give the scores of genes with these least probabilities."""
        return 1 / (1 + np.exp(-self.score_slope * _log_odds(least) - self.score_shift))


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    bounded = probabilities.clip(_NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN)
    return np.log(bounded / (1 - bounded))
