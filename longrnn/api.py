"""The Python entry points. Settings and data are checked first, so that a mistake is reported before JAX loads."""

import contextlib
import os
import shutil
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from longrnn.config import Config, Kernel, given_settings
from longrnn.data.dataset import Base, Dataset
from longrnn.errors import Stopped
from longrnn.formats.sources import Sources
from longrnn.processes import hosts
from longrnn.processes.cluster import Cluster, join
from longrnn.report.page import write_report
from longrnn.report.terminal import showing_progress
from longrnn.storage import corpus_cache, model_folder, remote_model, tensorboard
from longrnn.storage.checkpoint_folder import peek
from longrnn.storage.from_torch import Names, convert
from longrnn.storage.remote_run import open_run
from longrnn.storage.run_folder import RunFolder
from longrnn.system import allocator, host
from longrnn.system.files import checksum
from longrnn.system.remote import locate
from longrnn.system.team import ALONE, Team
from longrnn.tasks.defaults import resolve
from longrnn.tasks.raw_data import RawData
from longrnn.training.progress import Plan

if TYPE_CHECKING:
    from longrnn.model import Model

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
    """Train a model in the run folder `out`, or resume the run that is there, and give its best model.

    Args:
        data: files, folders, or any iterable of `Document`s, which is read once.
        out: a new or empty folder, or one that an earlier call with the same data and settings made. It may be
            a URL such as `s3://bucket/run`.
        valid: validation data. By default a seeded part of `data` is held out.
        config: a TOML file of settings, which `settings` override.
        quiet: show no plan and no progress on standard error. Warnings still go to the `longrnn` logger.
        settings: the flags of `longrnn train`, such as `hidden_size=128`.
    """
    resolved, cluster = fit(data, out, valid, given_settings(settings, config), quiet=quiet)
    machine = resolved.machine
    with contextlib.ExitStack() as copy:
        if cluster.count > 1 and isinstance(place := locate(out), Path):
            out = copy.enter_context(hosts.leading_model(cluster, place))
        model = load(out, memory=machine.memory, kernel=machine.kernel, devices=machine.devices)
        weakref.finalize(model, copy.pop_all().close)
    return model


def fit(
    data: Sources, out: StrPath, valid: Sources | None, given: dict[str, Any], *, quiet: bool = False
) -> tuple[Config, Cluster]:
    """`train`, without loading the model afterwards. Gives the settings, resolved, and the processes that took part."""
    allocator.share_one_heap()
    peak_before = host.peak_bytes()
    place = locate(out)
    base, base_identity = _base(given)
    config = resolve(given, base)
    if config.stopping.tensorboard:
        tensorboard.writer_class()
    cluster = join(config.machine)
    with contextlib.ExitStack() as stack:
        with cluster.together():
            folder = stack.enter_context(open_run(place))
        hosts.choose_leader(cluster, folder)
        listener = stack.enter_context(showing_progress(quiet=quiet or not cluster.leads))
        with cluster.together():
            kept = _kept_defaults(folder, config, given) if cluster.leads else {}
        kept = cluster.leading(kept)
        with cluster.together():
            material = RawData.read(data, valid, config)
            config = resolve(kept | given, base, material.train)
            identity = material.identity() | _start_identity(config, base_identity)
            # A new folder is made only when the run is known to fit.
            if existed := cluster.leads and folder.exists():
                with folder.writing():
                    stack.enter_context(folder.locked())
            cached = corpus_cache.load(folder.corpus) if cluster.leads and folder.check(config, identity) else None
        cluster.require_same(identity, config.flat("data", "model", "batches", "optimiser", "stopping"))
        with cluster.together():
            # The others have no cache, and are done sooner if the leader does its share.
            dataset = cached if cached and cluster.count == 1 else _prepared(material, config, base, cluster)
        del material

        from longrnn.training.run import Run

        run = Run(config, dataset, base, cluster, peak_before)
        if not run.prepare(folder, listener):
            return config, cluster
        with cluster.together(), folder.writing():
            if cluster.leads:
                if not existed:
                    stack.enter_context(folder.locked())
                folder.take_over()
                folder.check(config, identity)  # another process may have come first
                if not cached:  # it may be of other data, and must not outlive that
                    shutil.rmtree(folder.corpus, ignore_errors=True)
                folder.describe(config, given, identity)
                if not cached and folder.on_disk:
                    corpus_cache.save(dataset, folder.corpus)
        hosts.note_leader(cluster, folder)
        with folder.writing(), _reporting(folder) if cluster.leads else contextlib.nullcontext():
            run.train(folder, listener)
    return config, cluster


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
    place = None if out is None else locate(out)
    base, _ = _base(given)
    resolved = resolve(given, base)
    with contextlib.nullcontext() if place is None else open_run(place) as folder:
        kept = _kept_defaults(folder, resolved, given) if folder else {}
        material = RawData.read(data, valid, resolved)
        resolved = resolve(kept | given, base, material.train)
        if folder:
            folder.check(resolved)
        record = peek(folder.checkpoints) if folder else None
    dataset = _prepared(material, resolved, base)
    del material

    from longrnn.training.run import Run

    cluster = Cluster()
    cluster.count = resolved.machine.num_processes or 1  # the plan is for one of them, and waits for no other
    run = Run(resolved, dataset, base, cluster, peak_before)
    return run.plan(record)


def load(
    path: StrPath, *, memory: str | int | None = None, kernel: Kernel = "auto", devices: int | None = None
) -> "Model":
    """The model of a run folder or a model folder, at a path or a URL. The settings mean what they mean for `train`."""
    from longrnn.model import Model

    return Model(path, memory=memory, kernel=kernel, devices=devices)


def from_torch(module: Any, out: StrPath, *, alphabet: Names, classes: Names, unknown: int | None = None) -> "Model":
    """Import a PyTorch tagger of characters as the model folder `out`. It then tags sequences of any length.

    Args:
        module: an `nn.Module`, or its `state_dict()`, whose parts under any names are an `nn.Embedding`, one
            `nn.LSTM` and an `nn.Linear`. Its `forward` is not read, and must apply just those, from zero states.
        out: a new or empty folder, at a path or a URL.
        alphabet: the character of each id, or a mapping from character to id. Entries such as `<pad>` are dropped.
        classes: the name of each output, or a mapping. `O` is no label, and prefixes such as `B-` are understood.
        unknown: the id of unseen characters. By default that of None or `<unk>`, or else they embed as zeros.
    """
    with remote_model.creating(locate(out)) as folder:
        convert(module, folder, alphabet, classes, unknown)
    return load(out)


@contextlib.contextmanager
def _reporting(run: RunFolder) -> Iterator[None]:
    try:
        yield
    except Stopped:
        write_report(run)
        raise
    write_report(run)


def _kept_defaults(folder: RunFolder, config: Config, given: dict[str, Any]) -> dict[str, Any]:
    """Take a first look at the run folder, and give the defaults that its run began with."""
    folder.fetch()
    return folder.defaults() if folder.check(config, only=given) else {}


def _base(given: dict[str, Any]) -> tuple[model_folder.Stored | None, str | None]:
    """Load the model of --init-from, and give it with its checksum."""
    path = Config.of(given).start.init_from
    if path is None:
        return None, None
    with remote_model.reading(locate(path)) as (folder, _):
        return model_folder.load(folder), model_folder.identity(folder)


def _prepared(
    material: RawData, config: Config, base: model_folder.Stored | None, team: Team = ALONE
) -> Dataset[Any, Any]:
    return material.prepare(config, Base(base.encoder, base.scheme) if base else None, team)


def _start_identity(config: Config, model: str | None) -> dict[str, Any]:
    """By content, like the data."""
    vectors = config.start.vectors
    return {
        "model of --init-from": {"sha256": model} if model else None,
        "file of --vectors": {"sha256": checksum(Path(vectors))} if vectors else None,
    }
