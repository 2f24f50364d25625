"""Writing reports, from the files of run folders alone. It needs no JAX, and the runs may be under way."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2

from longrnn.errors import LongRNNError
from longrnn.own_code import Scores
from longrnn.report.comparison import comparison_page
from longrnn.report.page import run_page
from longrnn.report.record import RunRecord
from longrnn.report.scores import folds_table
from longrnn.storage import remote_output
from longrnn.storage.history import run_of
from longrnn.storage.remote_run import open_run
from longrnn.storage.run_folder import REPORT, RunFolder
from longrnn.system.files import StrPath, replacing
from longrnn.system.remote import Remote, locate

COMPARISON = "comparison.html"


def report_on(runs: Sequence[StrPath], out: StrPath | None = None) -> str:
    """Write the report of one run or the comparison of several, and say where it is.

    Each is a run folder or its model folder, at a path or a URL. Without `out`, one run's report goes in its folder,
    and a comparison in the working directory.
    """
    if not runs:
        raise LongRNNError("No run is named. Give one or more folders that were --out in training.")
    places = list({_address(place): place for place in (run_of(locate(run)) for run in runs)}.values())
    if out is None and len(places) == 1:
        with open_run(places[0]) as folder:
            folder.fetch_notes()
            write_report(folder)
        return str(places[0] / REPORT)
    target = _checked_output(locate(COMPARISON if out is None else out))
    records = dict(zip(_short_names(places), map(_read, places), strict=True))
    with _whole_notes(" or ".join(map(str, places))):
        page = comparison_page(records) if len(records) > 1 else run_page(*records.popitem())
    with remote_output.writing(target) as file:
        assert file is not None
        _write(file, page)
    return str(target)


def write_report_of_folds(
    runs: Sequence[str], scores: list[Scores], groups: list[list[str]], out: Path | Remote
) -> None:
    """Write the page of a cross-validation, from its runs and from the scores and the groups of their folds."""
    records = {place.name: _read(place) for place in map(locate, runs)}
    with remote_output.writing(out) as file:
        assert file is not None
        _write(file, comparison_page(records, folds_table(scores, groups, next(iter(records.values())).plan)))


def write_report(folder: RunFolder) -> None:
    """Write a run's report.html in its folder."""
    with _whole_notes(folder.name):
        page = run_page(folder.path.resolve().name, _record_of(folder))
    _write(folder.path / REPORT, page)
    folder.publish_report()


def _read(place: Path | Remote) -> RunRecord:
    with open_run(place) as folder, _whole_notes(folder.name):
        folder.fetch_notes()
        return _record_of(folder)


def _record_of(folder: RunFolder) -> RunRecord:
    if not folder.exists():
        raise LongRNNError(f"{folder.name} is not a run folder. Give the folder that was --out in training.")
    return RunRecord.read(folder)


@contextlib.contextmanager
def _whole_notes(run: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, jinja2.TemplateRuntimeError):
        raise LongRNNError(f"{run} has no whole plan.json and validation.json. Train it a step further.") from None


def _checked_output(out: Path | Remote) -> Path | Remote:
    """Refuse any name but a page's, even behind a link, so that none of a run's own files can be replaced."""
    if not _address(out).lower().endswith((".html", ".htm")):
        raise LongRNNError(f"--out {out} is not an HTML file. Give a name that ends in .html.")
    if isinstance(out, Path) and out.is_dir():
        raise LongRNNError(f"--out {out} is a folder. Name a file, such as {out / COMPARISON}.")
    if isinstance(out, Path) and not out.resolve().parent.is_dir():
        raise LongRNNError(f"--out {out} cannot be written, since the folder {out.parent} does not exist. Make it.")
    return out


def _address(place: Path | Remote) -> str:
    return str(place.resolve() if isinstance(place, Path) else place)


def _short_names(places: Sequence[Path | Remote]) -> list[str]:
    """Name distinct places by as few of the last parts of their paths as tell them all apart."""
    paths = [_address(place).split("/") for place in places]
    for depth in range(1, max(map(len, paths)) + 1):
        names = ["/".join(parts[-depth:]) for parts in paths]
        if len(set(names)) == len(names):
            break
    return names


def _write(path: Path, page: str) -> None:
    with replacing(path) as file:
        file.write(page.encode("utf-8", "backslashreplace"))
