"""Everything that the loop writes, of which only the leading process writes any."""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from longrnn.hardware import platforms
from longrnn.own_code import Row, Scores
from longrnn.runtime.budget import tree_bytes
from longrnn.runtime.network import Params
from longrnn.storage.checkpoints import Checkpoints, named_arrays
from longrnn.storage.run_folder import RunFolder
from longrnn.storage.tensorboard import board
from longrnn.training.optimiser import Weights
from longrnn.training.stopping import Progress


class Checkpoint(NamedTuple):
    """A checkpoint as it was read. Without one, both parts are empty."""

    arrays: dict[str, np.ndarray]
    record: dict[str, Any]


class Checkpointer:
    """Where a run's log, model and checkpoints go. This one, for the processes that do not lead, writes nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Finish what is being written."""

    def latest(self) -> Checkpoint:
        """Read the latest whole checkpoint."""
        return Checkpoint({}, {})

    def begin(self, progress: Progress) -> None:
        """Open the log, without the rows that a run from `progress` will write again."""

    def log(self, row: Row) -> None:
        """Add a row of metrics to the log."""

    def keep(self, params: Params, training: Scores) -> None:
        """Write the run's model, with its step and its scores."""

    def save(self, progress: Progress, weights: Weights, best: Params, carries: Any) -> None:
        """Start writing a checkpoint."""

    def wait(self) -> None:
        """Wait until the last checkpoint is written."""


class FolderCheckpointer(Checkpointer):
    """The leading process's checkpointer, which writes to the run folder."""

    def __init__(
        self,
        folder: RunFolder,
        save_model: Callable[[Path, Params, Scores], None],
        about: dict[str, Any],
        *,
        tensorboard: bool,
    ) -> None:
        """`about` is what each checkpoint records beside the progress."""
        self._folder = folder
        self._save_model = save_model
        self._about = about
        self._tensorboard = tensorboard
        self._logs: list[Callable[[Row], None]] = [folder.log]
        self._resources = contextlib.ExitStack()
        self._checkpoints = self._resources.enter_context(Checkpoints(folder.checkpoints, folder.publish))

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def latest(self) -> Checkpoint:
        """Read the latest whole checkpoint. If all are damaged, the model is set aside before training replaces it."""
        had_one = self._folder.had_checkpoint()
        if found := self._checkpoints.latest():
            return Checkpoint(*found)
        if had_one:
            self._folder.set_model_aside()
        return super().latest()

    def begin(self, progress: Progress) -> None:
        self._folder.rewind_metrics(progress.step - 1 if progress.unfinished else progress.step)
        if self._tensorboard:
            self._logs.append(self._resources.enter_context(board(self._folder.path / "tensorboard", progress.step)))

    def log(self, row: Row) -> None:
        for write in self._logs:
            write(row)

    def keep(self, params: Params, training: Scores) -> None:
        self.wait()  # the two copies must not be in memory together, nor the model uploading
        # The details quote the validation data, which must not travel with the model.
        self._save_model(self._folder.model, params, {k: v for k, v in training.items() if k != "details"})
        self._folder.note("validation", training)

    def save(self, progress: Progress, weights: Weights, best: Params, carries: Any) -> None:
        """Write a checkpoint in the background, from a copy, unless the weights are too large to hold twice."""
        self.wait()
        self._folder.sync_metrics()  # or a loss of power could leave the checkpoint without its rows
        copying = platforms.current().saves_a_copy(tree_bytes(weights["params"]))
        tree = {"weights": jax.tree.map(np.array if copying else np.asarray, weights), "best": best, "state": carries}
        record = {"progress": dataclasses.asdict(progress), **self._about}
        self._checkpoints.save(progress.step, named_arrays(tree), record)
        if not copying:
            self._checkpoints.wait_for_arrays()

    def wait(self) -> None:
        self._checkpoints.wait()
