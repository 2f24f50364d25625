"""A model folder in a bucket, where its two files cannot be replaced together.

A new model goes first to a spare folder of its own inside the model folder, and is copied into place from there. Only
then are the older spares removed. So whenever the two files in place do not match, a spare is whole.
"""

import contextlib
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from longrnn.errors import LongRNNError
from longrnn.storage import model_folder
from longrnn.storage.model_folder import SPARE
from longrnn.system.files import RUN_FILE, scratch_folder
from longrnn.system.remote import Remote, naming, working_copy

_FILES = (model_folder.WEIGHTS, model_folder.DESCRIPTION)
_ATTEMPTS = 5


def send(folder: Path, remote: Remote) -> None:
    """Replace the model at `remote` with the one in `folder`."""
    old = [name for name in remote.files() if name.startswith(SPARE)]
    spare = remote / f"{SPARE}{time.time_ns()}"
    for name in _FILES:
        (spare / name).upload(folder / name)
    for name in _FILES:
        (remote / name).copy_from(spare / name, folder / name)
    remote.remove(*old)


def fetch(remote: Remote, folder: Path) -> bool:
    """Copy the model at `remote` to `folder`, and say whether there is one. It is whole unless none there is."""
    seen = None
    for _ in range(_ATTEMPTS):
        if _download(remote, folder) and model_folder.is_whole(folder):
            return True
        spares = [name for name in remote.names() if name.startswith(SPARE)]
        if any(_download(remote / name, folder) and model_folder.is_whole(folder) for name in spares):
            return True
        if spares == seen or not spares:  # otherwise a live run has replaced them meanwhile
            break
        seen = spares
    return _download(remote, folder)


@contextlib.contextmanager
def reading(place: Path | Remote) -> Iterator[tuple[Path, Path | Remote]]:
    """Give a local model folder for a run folder or a model folder anywhere, and the place that it stands for."""
    if isinstance(place, Path):
        folder = model_folder.find(place)
        yield folder, folder
        return
    with scratch_folder() as scratch:
        folder = scratch / "model"
        if not (source := next((each for each in (place, place / "model") if fetch(each, folder)), None)):
            raise model_folder.missing(str(place), is_a_run=(place / RUN_FILE).is_file(), exists=bool(place.names()))
        with naming(folder, source):
            yield folder, source


@contextlib.contextmanager
def creating(place: Path | Remote) -> Iterator[Path]:
    """Give a local folder to save a new model in, which then goes to `place`."""
    if isinstance(place, Path):
        yield place
        return
    unfinished = all(name.startswith(SPARE) for name in place.names())
    if place.is_file() or not unfinished:
        raise LongRNNError(f"{place} is in use. Name a new or empty folder.")
    with working_copy(place) as folder:
        yield folder
        send(folder, place)


def _download(remote: Remote, folder: Path) -> bool:
    shutil.rmtree(folder, ignore_errors=True)
    if not (remote / model_folder.DESCRIPTION).download(folder / model_folder.DESCRIPTION):
        folder.rmdir()
        return False
    (remote / model_folder.WEIGHTS).download(folder / model_folder.WEIGHTS)
    return True
