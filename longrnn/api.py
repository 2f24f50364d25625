"""`train`, `plan` and `load`. Settings and data are checked first, so that a mistake is reported before JAX loads."""

import contextlib
import dataclasses
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from longrnn import allocator, host
from longrnn.config import Config, Kernel, given_settings
from longrnn.data import cache
from longrnn.data.dataset import Dataset
from longrnn.data.spool import Spool
from longrnn.data.spooling import spool_labelled
from longrnn.defaults import defaults_for
from longrnn.errors import LongRNNError
from longrnn.formats.sources import Sources
from longrnn.report.terminal import showing_progress
from longrnn.training.cluster import Cluster, join
from longrnn.training.events import Plan
from longrnn.training.run_folder import RunFolder

if TYPE_CHECKING:
    from longrnn.inference.model import Model

StrPath = str | os.PathLike[str]


def train(
    data: Sources,
    out: StrPath,
    *,
    valid: Sources | None = None,
    config: StrPath | None = None,
    quiet: bool = False,
    **settings: Any,
) -> "Model":
    """Train a tagger in the run folder `out`, or resume the run that is there, and give its best model.

    Args:
        data: files, folders, or any iterable of `Document`s, which is read once.
        out: a new or empty folder, or one that an earlier call with the same data and settings made.
        valid: validation data. By default a seeded part of `data` is held out.
        config: a TOML file of settings, which `settings` override.
        quiet: show no plan and no progress on standard error. Warnings still go to the `longrnn` logger.
        settings: the flags of `longrnn train`, such as `hidden_size=128`.
    """
    machine = fit(data, Path(out), valid, given_settings(settings, config), quiet=quiet).machine
    return load(out, memory=machine.memory, kernel=machine.kernel, devices=machine.devices)


def fit(data: Sources, out: Path, valid: Sources | None, given: dict[str, Any], *, quiet: bool = False) -> Config:
    """`train`, without loading the model afterwards. Gives the settings, resolved."""
    allocator.share_one_heap()
    folder, peak_before, config = RunFolder(out), host.peak_bytes(), Config.of(given)
    cluster = join(config.machine)
    with showing_progress(quiet=quiet or not cluster.leads) as listener, contextlib.ExitStack() as lock:
        with cluster.together():
            if cluster.leads:
                folder.check(config, only=given)
            config, spools = _read(data, valid, given)
            parts = zip(("training", "validation"), spools, strict=True)
            identity = {part: spool and spool.identity() for part, spool in parts}
            # A new folder is made only when the run is known to fit.
            if existed := cluster.leads and folder.exists():
                with folder.writing():
                    lock.enter_context(folder.locked())
            cached = cache.load(folder.corpus) if cluster.leads and folder.check(config, identity) else None
            dataset = cached or Dataset.prepare(*spools, config)
            del spools, parts
        cluster.require_same(identity, config.flat("data", "model", "batches", "optimiser", "stopping"))

        from longrnn.training.run import Run

        run = Run(config, dataset, cluster, peak_before)
        if not run.prepare(folder, listener):
            return config
        with cluster.together(), folder.writing():
            if cluster.leads:
                if not existed:
                    lock.enter_context(folder.locked())
                    folder.check(config, identity)
                if not cached:
                    shutil.rmtree(
                        folder.corpus, ignore_errors=True
                    )  # it may be of other data, and must not outlive that
                folder.describe(config, identity)
                if not cached:
                    cache.save(dataset, folder.corpus)
        with folder.writing():
            run.train(folder, listener)
    return config


def plan(
    data: Sources,
    out: StrPath | None = None,
    *,
    valid: Sources | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> Plan:
    """Check the data and plan the memory as `train` would with the same arguments, without writing anything.

    If nothing fits, the plan's `fits` is false and its `advice` names settings that would.
    """
    allocator.share_one_heap()
    given, peak_before = given_settings(settings, config), host.peak_bytes()
    resolved, spools = _read(data, valid, given)
    if out is not None:
        RunFolder(Path(out)).check(resolved)
    dataset = Dataset.prepare(*spools, resolved)
    del spools

    from longrnn.training.checkpoints import peek
    from longrnn.training.run import Run

    cluster = Cluster()
    cluster.count = resolved.machine.num_processes or 1  # the plan is for one of them, and waits for no other
    run = Run(resolved, dataset, cluster, peak_before)
    return run.plan(None if out is None else peek(RunFolder(Path(out)).checkpoints))


def load(
    path: StrPath, *, memory: str | int | None = None, kernel: Kernel = "auto", devices: int | None = None
) -> "Model":
    """The model of a run folder or a model folder. The settings mean what they mean for `train`."""
    from longrnn.inference.model import Model

    return Model(path, memory=memory, kernel=kernel, devices=devices)


def _read(data: Sources, valid: Sources | None, given: dict[str, Any]) -> tuple[Config, tuple[Spool, Spool | None]]:
    """The data, and the settings with the defaults that suit it."""
    config = Config.of(given)
    if valid is not None and config.data.valid_fraction:
        raise LongRNNError(f"--valid-fraction is {config.data.valid_fraction}, but --valid is given too. Drop one.")
    spool = spool_labelled(data, config.reading)
    reading = dataclasses.replace(config.reading, feature_columns=tuple(spool.features or ()) or None)
    held = None if valid is None else spool_labelled(valid, reading, spool.scheme)
    return Config.of(defaults_for(spool) | given), (spool, held)
