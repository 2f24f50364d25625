"""Everything that the loop writes, of which only the leading process writes any."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from longrnn.hardware import platforms
from longrnn.runtime.budget import tree_bytes
from longrnn.runtime.network import Params
from longrnn.storage.checkpoints import Checkpoints, named_arrays
from longrnn.storage.run_folder import RunFolder
from longrnn.training.optimiser import Weights
from longrnn.training.stopping import Progress


@dataclasses.dataclass
class Checkpointer:
    folder: RunFolder
    checkpoints: Checkpoints | None
    """None in the other processes."""
    save_model: Callable[[Path, Params, dict[str, Any]], None]
    setup: dict[str, Any]
    """The plan and the versions, which each checkpoint records."""
    board: Callable[[dict[str, Any]], None] | None = None

    def rewind(self, step: int) -> None:
        if self.checkpoints:
            self.folder.rewind_metrics(step)

    def log(self, row: dict[str, Any]) -> None:
        if self.checkpoints:
            self.folder.log(row)
        if self.board:
            self.board(row)

    def keep(self, params: Params, training: dict[str, Any]) -> None:
        if self.checkpoints:
            self.checkpoints.wait()  # the two copies must not be in memory together, nor the model uploading
            # The details quote the validation data, which must not travel with the model.
            self.save_model(self.folder.model, params, {k: v for k, v in training.items() if k != "details"})
            self.folder.note("validation", training)

    def save(self, progress: Progress, weights: Weights, best: Params, state: Any) -> None:
        """In the background, from a copy, unless the weights are too large to hold twice."""
        if self.checkpoints:
            self.checkpoints.wait()
            self.folder.sync_metrics()  # or a loss of power could leave the checkpoint without its rows
            copying = platforms.current().saves_a_copy(tree_bytes(weights["params"]))
            tree = {"weights": jax.tree.map(np.array if copying else np.asarray, weights), "best": best, "state": state}
            record = {"progress": dataclasses.asdict(progress), "setup": self.setup}
            self.checkpoints.save(progress.step, named_arrays(tree), record)
            if not copying:
                self.checkpoints.wait_for_arrays()

    def wait(self) -> None:
        if self.checkpoints:
            self.checkpoints.wait()
