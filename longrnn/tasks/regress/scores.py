"""The scores of a regression, from sums that can be added across processes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.encoders.targets import Targets
from longrnn.runtime.engine import Group

HEADLINE = ("loss", "rmse", "mae", "r2")
ROWS_AT_ONCE = 1 << 14

Losses = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From outputs and targets `[position, target]` to each position's loss."""


def squared_errors(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Give each position's mean squared error, to which a target that it lacks adds nothing."""
    return np.where(np.isfinite(targets), np.square(outputs - targets), 0).mean(1)


def sums_of(groups: Iterable[Group], corpus: Corpus, losses: Losses = squared_errors) -> dict[str, Any]:
    """Sum up, as JSON, what the scores need of the positions that have targets."""
    assert corpus.targets is not None
    return sums_of_rows(_known(groups, corpus), corpus.targets.shape[0], losses)


def sums_of_rows(batches: Iterable[tuple[np.ndarray, np.ndarray]], width: int, losses: Losses) -> dict[str, Any]:
    """Do the same for outputs and targets `[row, width]`."""
    sums = np.zeros((5, width))
    positions = 0
    loss = 0.0
    for batch in batches:
        outputs, targets = (rows.astype(np.float64) for rows in batch)
        known = np.isfinite(targets)
        errors = outputs - targets
        parts = (known, np.square(errors), np.abs(errors), targets, np.square(targets))
        sums += [part.sum(0, where=known) for part in parts]
        positions += len(targets)
        loss += float(losses(outputs, targets).sum(dtype=np.float64))
    return {"positions": positions, "loss": loss, "sums": sums.tolist()}


def scores_of(tallies: list[dict[str, Any]], targets: Targets) -> dict[str, Any]:
    """Give the loss, and errors in the targets' own units: for each target that is there, and as the mean over them."""
    positions = sum(tally["positions"] for tally in tallies)
    counts, *sums = np.sum([tally["sums"] for tally in tallies], 0)
    squared, absolute, mean, mean_square = np.array(sums) / np.maximum(counts, 1)
    variance = mean_square - mean**2
    varies = variance > 1e-12 * mean_square
    columns = {
        "rmse": np.sqrt(squared) * targets.scale,
        "mae": absolute * targets.scale,
        "r2": np.where(varies, 1 - squared / np.where(varies, variance, 1), 0),
    }
    each = {
        name: {score: float(values[index]) for score, values in columns.items()} | {"positions": int(counts[index])}
        for index, name in enumerate(targets.classes)
        if counts[index]
    }
    loss = sum(tally["loss"] for tally in tallies) / positions
    means = {score: float(values[counts > 0].mean()) for score, values in columns.items()}
    return {"positions": positions, "loss": loss, **means, "targets": each}


def _known(groups: Iterable[Group], corpus: Corpus) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    assert corpus.targets is not None
    for group in groups:
        golds = corpus.targets.chunks(group.start, group.start + int(group.lengths.sum()), ROWS_AT_ONCE)
        for outputs, gold in zip(group.outputs.chunks(size=ROWS_AT_ONCE), golds, strict=True):
            known = np.isfinite(gold).any(1)
            yield outputs[known], gold[known]
