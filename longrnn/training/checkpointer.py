"""Everything that the loop writes, of which only the leading process writes any.

The loop's thread only copies arrays to the host. Another writes them, so that the device is not left waiting.
"""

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
from longrnn.runtime.structure import Params
from longrnn.storage import checkpoints
from longrnn.storage.history import without_quotes
from longrnn.storage.run_folder import RunFolder
from longrnn.storage.tensorboard import board
from longrnn.system.background import Background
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
        """Start writing the run's model, with its step and its scores."""

    def save(self, progress: Progress, weights: Weights, best: Params, carries: Any) -> None:
        """Start writing a checkpoint."""

    def wait(self) -> None:
        """Wait until the last model and checkpoint are on the disk. An upload to a bucket may go on."""

    def finish(self) -> None:
        """Wait until they have reached the bucket too."""


class FolderCheckpointer(Checkpointer):
    """The leading process's checkpointer, which writes to the run folder."""

    def __init__(
        self,
        folder: RunFolder,
        save_model: Callable[[Path, Params, Scores], None],
        about: dict[str, Any],
        *,
        tensorboard: bool,
        has_callbacks: bool,
    ) -> None:
        """`about` is what each checkpoint records beside the progress. Callbacks find the model already written."""
        self._folder = folder
        self._save_model = save_model
        self._about = about
        self._tensorboard = tensorboard
        self._has_callbacks = has_callbacks
        self._logs: list[Callable[[Row], None]] = [folder.log]
        self._resources = contextlib.ExitStack()
        self._resources.callback(folder.finish_publishing)
        self._writer = Background("longrnn-writer")
        self._resources.callback(self._writer.close)
        self._models_since_save = 0

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def latest(self) -> Checkpoint:
        """Read the latest whole checkpoint. If all are damaged, the model is set aside before training replaces it."""
        had_one = self._folder.had_checkpoint()
        if found := checkpoints.latest(self._folder.checkpoints):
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
        self.wait()  # so that only one model is held for writing
        copying = _saves_a_copy(params)
        on_host = _on_host(params, copying=copying)

        def write() -> None:
            # The details quote the validation data, which must not travel with the model.
            self._save_model(self._folder.model, on_host, {k: v for k, v in training.items() if k != "details"})
            self._folder.note("validation", training)

        self._writer.submit(write)
        self._models_since_save += 1
        if self._has_callbacks or not copying:
            self.wait()

    def save(self, progress: Progress, weights: Weights, best: Params, carries: Any) -> None:
        """Write a checkpoint in the background, from a copy, unless the weights are too large to hold twice."""
        self._writer.wait(but=self._models_since_save)  # so that only one checkpoint is held for writing
        copying = _saves_a_copy(weights["params"])
        changing = _on_host({"weights": weights, "state": carries}, copying=copying)
        arrays = checkpoints.named_arrays(changing | {"best": best})
        if progress.best and not self._folder.on_disk:
            progress = dataclasses.replace(progress, best=without_quotes(progress.best))
        record = {"progress": dataclasses.asdict(progress), **self._about}
        step = progress.step

        def write() -> None:
            self._folder.sync_metrics()  # or a loss of power could leave the checkpoint without its rows
            checkpoints.write(self._folder.checkpoints, step, arrays, record)
            self._folder.start_publishing(step)

        self._writer.submit(write)
        self._models_since_save = 0
        if not copying:
            self.wait()

    def wait(self) -> None:
        self._writer.wait()

    def finish(self) -> None:
        self.wait()
        self._folder.finish_publishing()


def _saves_a_copy(params: Params) -> bool:
    return platforms.current().saves_a_copy(tree_bytes(params))


def _on_host(tree: Any, *, copying: bool) -> Any:
    """Fetch a tree's arrays side by side. Without `copying`, those of a CPU are views that the next update changes."""
    for array in jax.tree.leaves(tree):
        if isinstance(array, jax.Array):
            array.copy_to_host_async()
    return jax.tree.map(np.array if copying else np.asarray, tree)
