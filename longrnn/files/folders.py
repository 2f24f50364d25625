"""The files that a path stands for."""

import os
from collections.abc import Iterator
from pathlib import Path

from longrnn.errors import LongRNNError, quote
from longrnn.files.charsets import STDIN
from longrnn.system.files import FOLDS_FILE, RUN_FILE


def list_files(source: str | os.PathLike[str]) -> list[Path]:
    """List a source's files: itself, or a folder's in sorted order, without hidden ones and run folders."""
    path = Path(source)
    if path == STDIN:
        return [path]
    if not os.path.exists(source):  # noqa: PTH110, as Path.exists raises on a text that was given for a path
        name = os.fspath(source)
        hint = "Check the path." if name.split() == [name] else "Check the path, or wrap a text in longrnn.Document."
        raise LongRNNError(f"{name if len(name) < 1000 and name.isprintable() else quote(name)}: no such file. {hint}")
    if not path.is_dir():
        return [path]
    if not (files := list(_walk(path, ()))):
        raise LongRNNError(f"{path} holds no data files. Hidden files and run folders are not read.")
    return files


def _walk(folder: Path, parents: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    try:
        if real in parents or _is_run(folder):
            return
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise LongRNNError(f"{folder} cannot be read: {error.strerror}.") from None
    for entry in entries:
        yield from _walk(entry, (*parents, real)) if entry.is_dir() else [entry]


def _is_run(folder: Path) -> bool:
    if not (folder / RUN_FILE).is_file():
        return (folder / FOLDS_FILE).is_file() and _is_run(folder / "fold-1")
    with (folder / RUN_FILE).open("rb") as file:
        return b'"longrnn_version"' in file.read(200)
