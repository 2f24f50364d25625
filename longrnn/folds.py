"""Cross-validation: a run without each fold of the data, whose model is then scored on that fold."""

import dataclasses
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.sources import Sources
from longrnn.fitting import Job, fit_job
from longrnn.own_code import Scores
from longrnn.report.writing import write_report_of_folds
from longrnn.storage import remote_output
from longrnn.storage.run_folder import REPORT
from longrnn.system.files import FOLDS_FILE, Json, StrPath, write_json
from longrnn.system.remote import Remote, locate
from longrnn.tasks.base import task_of
from longrnn.tasks.choice import sampled

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CrossValidation:
    """The scores of each fold's model on that fold, which neither trained it nor chose it."""

    scores: list[Scores]
    """For each fold, what `Model.evaluate` gives."""
    mean: dict[str, float]
    """The mean over the folds, by name, of each score that is a number in every fold."""
    std: dict[str, float]
    """The standard deviation of each of those scores over the folds, as `numpy.std` gives it."""
    runs: list[str]
    """Each fold's run folder."""
    groups: list[list[str]]
    """The groups in each fold, if the documents have any."""

    @classmethod
    def of(cls, scores: list[Scores], runs: list[str], groups: list[list[str]]) -> Self:
        """Sum up the folds' scores."""
        names = [name for name in scores[0] if all(isinstance(each.get(name), int | float) for each in scores)]
        values = {name: np.array([each[name] for each in scores], float) for name in names}
        mean = {name: float(each.mean()) for name, each in values.items()}
        return cls(scores, mean, {name: float(each.std()) for name, each in values.items()}, runs, groups)


def cross_validate(data: Sources, out: StrPath, count: int, given: Json, *, quiet: bool = False) -> CrossValidation:
    """Train or resume the run of each fold, score it, and write the results in `out`. The data is read once."""
    place = locate(out)
    data, sample = sampled(data)
    whole = Job(given, data, sample)
    _check(place, count, whole)
    raw = whole.read(data, None, {}).train
    config = whole.config
    folds = task_of(config).folds(raw, config, count)
    from longrnn.model import LoadOptions, Scoring, load_model, scores_on

    settled = {"task": config.data.task} | ({"pooling": config.model.pooling} if config.model.pooling else {})
    runs = [str(place / f"fold-{number + 1}") for number in range(count)]
    scores: list[Scores] = []
    groups = []
    for run, (rest, fold) in zip(runs, folds, strict=True):
        log.info(f"Fold {len(scores) + 1} of {count}, in {run}.")
        job = Job(given | settled, (), sample)
        job.already_read = rest
        fit_job(job, (), locate(run), None, quiet=quiet)
        model = load_model(run, LoadOptions(config.machine, network=config.own.network))
        scores.append(
            scores_on(model, fold, config.own.metrics, Scoring(tolerance=job.config.stopping.tolerance or None))
        )
        groups.append(getattr(fold, "inputs", fold).present_groups())
        del model, rest, fold  # or the next fold's plan would count them
    result = CrossValidation.of(scores, runs, groups)
    with remote_output.writing(place / FOLDS_FILE) as file:
        assert file is not None
        write_json(file, dataclasses.asdict(result))
    write_report_of_folds(runs, scores, groups, place / REPORT)
    return result


def _check(place: Path | Remote, count: object, job: Job) -> None:
    if not isinstance(count, int | np.integer) or count < 2:
        raise LongRNNError(f"--folds is {quote(count)}. It must be a whole number, and at least 2.")
    machine = job.config.machine
    if machine.detect_cluster or (machine.num_processes or 1) > 1:
        raise LongRNNError("--folds runs in one process. Drop the settings of the other processes.")
    if isinstance(place, Remote):
        is_other = (place / REPORT).is_file() and not (place / FOLDS_FILE).is_file()
    else:
        is_other = place.is_file() or (any(place.glob("[!.]*")) and not (place / "fold-1").is_dir())
    if is_other:
        raise LongRNNError(f"--out {place} holds something other than the runs of folds. Name a new or empty folder.")
