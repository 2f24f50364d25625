"""From what a user gives to a planned or a trained run. Mistakes in settings and data show before JAX loads."""

import contextlib
import dataclasses
import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from longrnn import registry
from longrnn.config import Config
from longrnn.data.dataset import Base, Dataset
from longrnn.data.encoders.base import Encoder
from longrnn.data.warnings import TRAINING, VALIDATION, about
from longrnn.document import Document
from longrnn.errors import LongRNNError, Stopped, Unlabelled
from longrnn.files.source_files import SourceFiles
from longrnn.files.sources import Sources
from longrnn.hardware import cuda_driver
from longrnn.processes import hosts
from longrnn.processes.cluster import Cluster
from longrnn.report.terminal import showing_progress
from longrnn.report.writing import write_report
from longrnn.storage import corpus_cache, description, model_folder, remote_model, tensorboard
from longrnn.storage.checkpoint_folder import peek
from longrnn.storage.corpus_cache import Origin
from longrnn.storage.remote_run import open_run
from longrnn.storage.run_file import RunFile
from longrnn.storage.run_folder import RunFolder
from longrnn.system import host
from longrnn.system.files import Json, StrPath, checksum
from longrnn.system.remote import Remote, locate
from longrnn.system.stages import stage
from longrnn.system.team import ALONE, Team
from longrnn.tasks.base import Raw, RawData, task_of
from longrnn.tasks.choice import Clues, sampled, with_task
from longrnn.tasks.classify.reading import shows_labels
from longrnn.tasks.defaults import resolve
from longrnn.training.progress import Plan

if TYPE_CHECKING:
    from longrnn.training.run import Run


T = TypeVar("T")

log = logging.getLogger(__name__)


class _Loaded(NamedTuple):
    """A run's data, ready to train on."""

    dataset: Dataset
    identity: RunFile
    compared: Json
    """The parts of that which must be those of any run that is in the folder."""
    is_cached: bool
    origin: Origin | None = None
    """What to note beside the cache, if the data has just been read from files."""


class Job:
    """What a user has asked for. Its `config` is provisional until the data has been read."""

    def __init__(self, given: Json, data: Sources = (), sample: Sequence[Document] = ()) -> None:
        self._peak_before = host.peak_bytes()
        asked = Config.of(given)
        asked.own.refuse_unused(given)
        self._base, self._base_checksum = _load_base(asked.start.init_from)
        self.given = given
        self._clues = Clues(given, sample, self._base)
        self.config = asked
        self._trying_labels(data, lambda: None)
        self.excerpt: str | None = None
        self.already_read: Raw | None = None
        """Training data that takes the place of any which `read` is given."""
        self._builders: list[threading.Thread] = []

    def kept_defaults(self, folder: RunFolder) -> Json:
        """Take a first look at the run folder, and give the defaults that its run began with."""
        folder.fetch()
        folder.check(self.config, {}, only=self.given)
        return begun.defaults() if (begun := folder.begun()) else {}

    def read(self, data: Sources, valid: Sources | None, kept_defaults: Json) -> RawData:
        """Read the data, and settle the defaults that depend on it."""
        if valid is not None and (fraction := self.config.data.valid_fraction):
            raise LongRNNError(f"--valid-fraction is {fraction}, but --valid is given too. Drop one.")
        with about(TRAINING):
            train = self.already_read or self._trying_labels(data, lambda: task_of(self.config).read(data, self.config))
        config = self.config
        task = task_of(config)
        clues = self._clues._replace(given=kept_defaults | self.given, data=train)
        if bool(clues.given.get("pooling")) != bool(config.model.pooling):  # the run began with other data
            clues = clues._replace(given=self.given)
        self.config = resolve(with_task(clues), self._base, train)
        self.excerpt = task.excerpt(train)
        with about(VALIDATION):
            return RawData(train, None if valid is None else task.read(valid, config, train))

    def _trying_labels(self, data: Sources, work: Callable[[], T]) -> T:
        """Settle the provisional settings, and do some work with them.

        If either fails for a run that names no task, and the data shows a label for each document, it does both again
        for that. So data that a tagger can learn from is never looked at twice.
        """
        try:
            self.config = resolve(with_task(self._clues), self._base)
            return work()
        except LongRNNError as error:
            is_open = "task" not in self.given and not self._clues.by_document
            if not (is_open and shows_labels(data, self.config.reading, lacks_spans=isinstance(error, Unlabelled))):
                raise
        self._clues = self._clues._replace(shows_labels=True)
        return self._trying_labels(data, work)

    def recall(self, folder: RunFolder, begun: RunFile, origin: Origin) -> _Loaded | None:
        """Take the data and its defaults from a run whose files are unchanged, if they would be read as they were."""
        decided = {*with_task(self._clues), *self.config.own.replaced_settings(), *begun.defaulted}
        if not begun.settings.keys() <= decided:  # the data decides a setting that was given then and is not now
            return None
        config = resolve(begun.settings | self.given, self._base)
        data = self.identity(begun.data)
        if origin.reading != _how_read(config) or not folder.check(config, data):
            return None
        if not (dataset := corpus_cache.load(folder.corpus)):
            return None
        self.config = config
        self.excerpt = origin.excerpt
        identity = RunFile.of(config, self.given, data, begun)
        return _Loaded(dataset, dataclasses.replace(identity, read_earlier=begun.read_earlier), data, is_cached=True)

    def identity(self, data: Json) -> Json:
        """Add to the identity of the `data` all else that a run is made from but its settings, known by content."""
        vectors = self.config.start.vectors
        start = {
            "model of --init-from": self._base_checksum and {"sha256": self._base_checksum},
            "file of --vectors": vectors and {"sha256": checksum(Path(vectors))},
        }
        return data | start | self.config.own.identity()

    def prepare(self, raw: RawData, team: Team = ALONE, own: Base | None = None) -> Dataset:
        """Hold out the validation part, and encode the data. `own` is the encoding that the run already has."""
        self._begin_building()
        stage("encoding the data")
        base = own
        if self._base and not own:
            is_same_task = self._base.task == self.config.data.task
            base = Base(self._base.encoder, self._base.scheme if is_same_task else None)
        return task_of(self.config).prepare(raw, self.config, base, team)

    def run(self, dataset: Dataset, cluster: Cluster, record: Json | None = None) -> "Run":
        """Make the run of this job, which is neither planned nor begun. This is where JAX loads.

        `record` is that of the checkpoint which it resumes from, in the leading process.
        """
        from longrnn.training.run import Run, in_precision

        if not self._builders:
            self._begin_building()
        for builder in self._builders:
            stage("building and checking the CUDA kernels")
            builder.join()
        stage("tracing the network")
        learner = registry.load(self.config.task.learner)
        config = in_precision(self._within_ngrams_of(dataset.encoder), record, cluster)
        return Run(learner, config, dataset, self._base, cluster, self._peak_before, self.excerpt)

    def _within_ngrams_of(self, encoder: object) -> Config:
        """Give the settings with no more n-grams than the encoder makes. A wing's own may make none."""
        model = self.config.model
        if not (isinstance(encoder, Encoder) and encoder.spec.width < model.ngrams):
            return self.config
        if "ngrams" in self.given:
            raise LongRNNError(f"--ngrams is {model.ngrams}, but the encoder of this data makes none. Drop it.")
        return dataclasses.replace(self.config, model=dataclasses.replace(model, ngrams=encoder.spec.width))

    def _begin_building(self) -> None:
        """Beside an NVIDIA card, load JAX early, and have the kernels built while other work goes on."""
        if os.environ.get("JAX_PLATFORMS") != "cpu" and cuda_driver.total_bytes():
            from longrnn.kernels import head_start

            decodes = "crf" not in self.config.task.unused
            self._builders = head_start.begin(self.config, decodes=decodes)


def fit(
    data: Sources, out: StrPath, valid: Sources | None, given: Json, *, quiet: bool = False
) -> tuple[Config, Cluster]:
    """Train or resume a run, and give its resolved settings and the processes that took part."""
    place = locate(out)
    data, sample = sampled(data)
    return fit_job(Job(given, data, sample), data, place, valid, quiet=quiet)


def fit_job(
    job: Job, data: Sources, place: Path | Remote, valid: Sources | None, *, quiet: bool
) -> tuple[Config, Cluster]:
    """Do what `fit` does, for a job that has been made."""
    if job.config.stopping.tensorboard:
        tensorboard.writer_class()
    cluster = hosts.join(job.config.machine)
    with contextlib.ExitStack() as stack:
        with cluster.together():
            folder = stack.enter_context(open_run(place))
        hosts.choose_leader(cluster, folder)
        listener = stack.enter_context(showing_progress(quiet=quiet or not cluster.leads))
        with cluster.together():
            kept = job.kept_defaults(folder) if cluster.leads else {}
            # A new folder is made only when the run is known to fit.
            if existed := cluster.leads and folder.exists():
                with folder.writing():
                    stack.enter_context(folder.locked())
        kept = cluster.leading(kept)
        loaded = _load(job, data, valid, kept, folder, cluster)

        record = peek(folder.checkpoints) if cluster.leads else None
        run = job.run(loaded.dataset, cluster, record)
        if not run.prepare(folder, listener, record):
            return job.config, cluster
        with cluster.together(), folder.writing():
            if cluster.leads:
                if not existed:
                    stack.enter_context(folder.locked())
                _begin_folder(folder, job, loaded)
        hosts.note_leader(cluster, folder)
        with folder.writing(), _reporting(folder) if cluster.leads else contextlib.nullcontext():
            callback_error = run.train(folder, listener)
    if callback_error is not None:  # out here, nothing rewords it as one of longrnn's own
        raise callback_error
    return job.config, cluster


def plan(data: Sources, out: StrPath | None, valid: Sources | None, given: Json) -> Plan:
    """Plan as `fit` would, and write nothing."""
    place = None if out is None else locate(out)
    data, sample = sampled(data)
    job = Job(given, data, sample)
    with contextlib.nullcontext() if place is None else open_run(place) as folder:
        raw = job.read(data, valid, job.kept_defaults(folder) if folder else {})
        if folder:
            folder.check(job.config, {})
        record = peek(folder.checkpoints) if folder else None
    dataset = job.prepare(raw)
    del raw
    return job.run(dataset, Cluster(job.config.machine.num_processes or 1), record).plan(record)


def _load(
    job: Job, data: Sources, valid: Sources | None, kept_defaults: Json, folder: RunFolder, cluster: Cluster
) -> _Loaded:
    """Get the data with the least work: by hashing its files, else by reading it, else by preparing it too."""
    # A bucket has no cache. Nor have the other processes, which are done sooner if the leader does its share.
    uses_cache = folder.on_disk and cluster.count == 1
    files = SourceFiles.of(data, valid, job.config.reading) if uses_cache and not job.already_read else None
    digest = files.digest() if files else None
    with cluster.together():
        begun = folder.begun() if cluster.leads else None
    origin = corpus_cache.load_origin(folder.corpus) if digest else None
    if begun and origin and origin.files == digest and (recalled := job.recall(folder, begun, origin)):
        return recalled

    with cluster.together():
        raw = job.read(data, valid, kept_defaults)
        content = task_of(job.config).identity(raw)
        # An earlier release may have read the same files otherwise. Only its note of their bytes can show a change.
        has_other_files = origin and (origin.files, origin.reading) != (digest, _how_read(job.config))
        is_excused = bool(begun and begun.read_earlier and not has_other_files and begun.resembles(content))
        compared = job.identity({} if is_excused else content)
        cached = corpus_cache.load(folder.corpus) if cluster.leads and folder.check(job.config, compared) else None
    identity = RunFile.of(job.config, job.given, job.identity(content), begun)
    cluster.require_same(identity.data, job.config.flat("data", "model", "batches", "optimiser", "stopping"))
    changes = "; ".join(begun.changes(job.config, content)) if begun else ""

    if cached and uses_cache:
        dataset = cached
        if changes:
            log.warning(
                f"{folder.name} goes on with the corpus that an earlier release stored. As read today, {changes}."
            )
    else:
        own = _own_encoding(folder, cluster) if cluster.leading(identity.encoded_earlier) else None
        with cluster.together():
            dataset = job.prepare(raw, cluster, own)
        if own and (is_excused or uses_cache):
            log.warning(
                f"{folder.name} was begun by an earlier release, whose encoded corpus is not at hand. It goes on from "
                "its weights and optimiser, with its model's ids and classes. The bits may differ from an unbroken "
                f"run's, since the data is read and held out by today's rules{changes and f': {changes}'}. Validation "
                "may then hold data that the run has trained on."
            )
    # Files that have changed meanwhile may not have held this content when they had that digest.
    noted = Origin(digest, _how_read(job.config), job.excerpt) if files and digest and files.are_untouched() else None
    return _Loaded(dataset, identity, compared, cached is not None, noted)


def _own_encoding(folder: RunFolder, cluster: Cluster) -> Base:
    """Give all processes the encoder and the classes of the leader's model, which the run's weights depend on."""
    with cluster.together():
        try:
            model = model_folder.load(model_folder.find(folder.path)) if cluster.leads else None
        except LongRNNError:
            raise LongRNNError(
                f"{folder.name} was begun by an earlier release, and has neither its corpus nor a whole model "
                "to say what its weights stand for. Restore either, or name another --out."
            ) from None
    about, arrays = description.describe(model.encoder, model.scheme) if model else ({}, {})
    return Base(*description.restore(cluster.leading(about), cluster.leading_arrays(arrays)), is_final=True)


def _how_read(config: Config) -> Json:
    """Give the settings for reading, but for the paths of files, which are known by their bytes."""
    return config.flat("reading") | {"labels": None, "features": None}


def _begin_folder(folder: RunFolder, job: Job, loaded: _Loaded) -> None:
    """Claim the run folder, whose lock is held, and write what identifies the run."""
    folder.take_over()
    folder.check(job.config, loaded.compared)  # another process may have come first
    if not loaded.is_cached:  # the cache may be of other data, and must not outlive that
        shutil.rmtree(folder.corpus, ignore_errors=True)
    folder.describe(loaded.identity, job.config)
    if folder.on_disk and not loaded.is_cached:
        corpus_cache.save(loaded.dataset, folder.corpus)
    if loaded.origin:
        corpus_cache.save_origin(loaded.origin, folder.corpus)


@contextlib.contextmanager
def _reporting(run: RunFolder) -> Iterator[None]:
    """Write the report when training ends or is stopped."""
    try:
        yield
    except Stopped:
        write_report(run)
        raise
    write_report(run)


def _load_base(path: str | None) -> tuple[model_folder.Stored | None, str | None]:
    """Load the model of --init-from, and give it with its checksum."""
    if path is None:
        return None, None
    with remote_model.reading(locate(path)) as (folder, _):
        return model_folder.load(folder), model_folder.identity(folder)
