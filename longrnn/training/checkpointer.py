"""Everything that the loop writes, of which only the leading process writes any.

The loop's thread only copies arrays to the host. Another writes them, so that the device is not left waiting.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping

import jax
import numpy as np

from longrnn.arrays import Tree
from longrnn.own_code import Row, Scores, name_of
from longrnn.runtime.behaviour import behaviour_of
from longrnn.runtime.budget import tree_bytes
from longrnn.runtime.structure import Params
from longrnn.storage import checkpoints, model_folder
from longrnn.storage.history import without_quotes
from longrnn.storage.run_folder import RunFolder
from longrnn.storage.tensorboard import board
from longrnn.system.background import Background
from longrnn.training.learner import Learner
from longrnn.training.optimiser import Weights
from longrnn.training.stopping import Progress


class Checkpointer(contextlib.ExitStack):
    """Writes a run's log, model and checkpoints to its folder. Closing it finishes what is being written."""

    def __init__(self, folder: RunFolder, task: Learner, about: Mapping[str, object], progress: Progress) -> None:
        """Open the log, without the rows that a run from `progress` will write again. Checkpoints record `about`."""
        super().__init__()
        self._folder = folder
        self._task = task
        self._about = about
        self._leads = task.place.cluster.leads
        self._copying = task.place.devices.platform.saves_a_copy(tree_bytes(task.network.shapes))
        self._models_since_save = 0
        self._logs: list[Callable[[Row], None]] = []
        self._writer = Background("longrnn-writer")
        self.callback(folder.finish_publishing)
        self.callback(self._writer.close)
        if self._leads:
            folder.rewind_metrics(progress.step - 1 if progress.unfinished else progress.step)
            self._logs.append(folder.log)
            if task.config.stopping.tensorboard:
                self._logs.append(self.enter_context(board(folder.path / "tensorboard", progress.step)))

    def log(self, row: Row) -> None:
        """Add a row of metrics to the log."""
        for write in self._logs:
            write(row)

    def keep(self, params: Params, training: Scores) -> None:
        """Start writing the run's model, with its step and its scores. Callbacks find it already written."""
        if not self._leads:
            return
        self.wait()  # so that only one model is held for writing
        self._writer.submit(functools.partial(self._write_model, self._on_host(params), training))
        self._models_since_save += 1
        if self._task.config.own.callbacks or not self._copying:
            self.wait()

    def save(self, progress: Progress, weights: Weights, best: Params, carries: Tree) -> None:
        """Write a checkpoint in the background, from a copy, unless the weights are too large to hold twice."""
        if not self._leads:
            return
        self._writer.wait(but=self._models_since_save)  # so that only one checkpoint is held for writing
        arrays = checkpoints.named_arrays(self._on_host({"weights": weights, "state": carries}) | {"best": best})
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
        if not self._copying:
            self.wait()

    def wait(self) -> None:
        """Wait until the last model and checkpoint are on the disk. An upload to a bucket may go on."""
        self._writer.wait()

    def _write_model(self, params: Params, training: Scores) -> None:
        task = self._task
        config = task.config
        own = config.own.network
        if own:
            tensors = {name: np.asarray(array, order="C") for name, array in params.items()}
        else:
            tensors = model_folder.to_tensors(params)
        model = model_folder.Stored(
            task=config.data.task,
            architecture=config.model,
            encoder=task.data.encoder,
            scheme=task.data.scheme,
            reading=config.reading,
            tensors=tensors,
            # The details quote the validation data, which must not travel with the model.
            training={name: value for name, value in training.items() if name != "details"},
            growth=task.growth,
            network=name_of(own) if own else None,
            network_args=config.own.network_args,
            behaviour=behaviour_of(task.network, training=False) if own else None,
        )
        model_folder.save(self._folder.model, model)
        self._folder.note("validation", training)

    def _on_host(self, tree: Tree) -> Tree:
        """Fetch a tree's arrays side by side. Unless copied, those of a CPU are views that the next update changes."""
        for array in jax.tree.leaves(tree):
            if isinstance(array, jax.Array):
                array.copy_to_host_async()
        return jax.tree.map(np.array if self._copying else np.asarray, tree)
