"""Files that appear whole or not at all, and scratch space on real disk."""

import contextlib
import errno
import fcntl
import functools
import glob
import hashlib
import io
import itertools
import json
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import psutil

from longrnn.errors import LongRNNError, RunError
from longrnn.system.units import format_size

if TYPE_CHECKING:
    from typing_extensions import Buffer

StrPath = str | os.PathLike[str]
Json = dict[str, Any]
"""A JSON object, as it is stored."""

FOLDS_FILE = "folds.json"
RUN_FILE = "run.json"
"""Marks a run folder, which is never read as data."""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write to a hidden file beside `path`, which takes its place once it is complete and on disk."""
    path = path.resolve()  # so that a link keeps pointing at the result
    partial = path.with_name(f".{path.name[:200]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            _flush_to_disk(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
        with contextlib.suppress(OSError):  # a folder may be writable and not readable
            sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Fill a hidden folder beside `path`, which then takes its place. Only one process may do this at a time."""
    partial = path.with_name(f".{path.name}.partial")
    previous = previous_folder(path)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        yield partial
        for each in [*partial.rglob("*"), partial]:
            sync(each)
        if path.exists():
            shutil.rmtree(previous, ignore_errors=True)
            path.rename(previous)
        partial.rename(path)
        sync(path.parent)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def require_folder_renames(folder: Path, out: Path) -> None:
    """Refuse an `out` whose `folder` cannot rename the folders in it, as a mounted bucket often cannot."""
    trial = Path(tempfile.mkdtemp(prefix=f".{RUN_FILE}.", dir=folder))
    try:
        (trial / "old").mkdir()
        (trial / "old" / "file").touch()
        try:
            (trial / "old").rename(trial / "new")
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise mounted_bucket(out, f"rename folders ({error.strerror})") from None
    finally:
        shutil.rmtree(trial, ignore_errors=True)


def mounted_bucket(out: Path, lack: str) -> LongRNNError:
    """Make the error for an `out` whose file system cannot do what `lack` says."""
    return LongRNNError(
        f"--out {out} is on a file system that cannot {lack}. If it is a mounted bucket, give its URL instead, "
        "such as gs://bucket/run or s3://bucket/run."
    )


def previous_folder(path: Path) -> Path:
    """Give where the old folder is between the two renames of `replacing_folder`, and stays after a kill there."""
    return path.with_name(f".{path.name}.previous")


def remove_partials(path: Path) -> None:
    """Remove what killed processes left of `replacing`. No live one may be writing `path`."""
    for leftover in path.parent.glob(f".{glob.escape(path.name[:200])}.{'[0-9a-f]' * 8}.partial"):
        leftover.unlink(missing_ok=True)


def set_aside(path: Path, why: str) -> Path:
    """Rename `path` to a free name that ends with `why` and a number, and give that."""
    names = (path.with_name(f"{path.name}.{why}-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def sync(path: Path) -> None:
    """Flush a file's content, or the names in a folder, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _flush_to_disk(descriptor)
    finally:
        os.close(descriptor)


def _flush_to_disk(descriptor: int) -> None:
    """On macOS, fsync stops at the drive's cache. Some file systems there can do no more than that."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def checksum(path: Path) -> str:
    """Give the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Path, value: object) -> None:
    """Replace `path` with a whole JSON file."""
    with replacing(path) as file:
        file.write(json.dumps(value, indent=1).encode() + b"\n")


def seal(value: Json) -> str:
    """Give the SHA-256 of a JSON object, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_sealed(path: Path, value: Json) -> None:
    """Write a JSON object with a checksum of its own, since a flipped bit may leave valid JSON."""
    write_json(path, value | {"sha256": seal(value)})


def read_sealed(path: Path) -> Json | None:
    """Read what `write_sealed` wrote, or give None if that is missing or damaged."""
    try:
        stored = json.loads(path.read_bytes())
        return stored if stored.pop("sha256") == seal(stored) else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def user_cache() -> Path:
    """Give longrnn's folder in the user's cache, which may not exist or be writable."""
    folder = os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache")  # noqa: PTH111
    # For a user without a home, "~" would be made in the working folder.
    return Path(os.devnull if folder.startswith("~") else folder, "longrnn")


def is_trusted(folder: Path) -> bool:
    """Say whether only this user and root can write in a folder, so that code may be loaded from it."""
    found = folder.stat()
    return found.st_uid in (os.getuid(), 0) and not found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


class ScratchError(OSError):
    """A failure to write scratch files, which another LONGRNN_SCRATCH may mend."""


@contextlib.contextmanager
def writing_scratch() -> Iterator[None]:
    """Put a full disk down to the scratch space. The system's own error names no file."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise ScratchError(error.errno, error.strerror, scratch_root()) from None


class _ScratchFile(io.FileIO):
    def write(self, content: "Buffer", /) -> int:
        with writing_scratch():
            return super().write(content)


def scratch_file() -> IO[bytes]:
    """Open a scratch file without a name, so that it is gone however the process ends."""
    with writing_scratch(), tempfile.TemporaryFile(dir=scratch_root()) as file:
        return _ScratchFile(os.dup(file.fileno()), "r+")


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Give an empty folder that is removed afterwards or, if the process is killed, by the next call in any process."""
    root = Path(scratch_root()).resolve()
    for lock in root.glob("longrnn-copy-*/.in-use"):
        with contextlib.suppress(OSError), lock.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(lock.parent)
    with writing_scratch():
        folder = Path(tempfile.mkdtemp(prefix="longrnn-copy-", dir=root))
    maker = os.getpid()
    try:
        with (folder / ".new").open("wb") as held:
            with contextlib.suppress(OSError):  # without locks, nobody else removes it
                fcntl.flock(held, fcntl.LOCK_EX)
                (folder / ".new").rename(folder / ".in-use")
            (folder / "files").mkdir()
            yield folder / "files"
    finally:
        if os.getpid() == maker:  # and not a fork of it
            shutil.rmtree(folder, ignore_errors=True)


def free_scratch_bytes() -> int:
    """Give the free space where scratch files go."""
    return shutil.disk_usage(scratch_root()).free


def require_scratch(size: int) -> None:
    """Refuse work that needs `size` bytes of scratch space now, and not when the disk is full an hour later."""
    folder = scratch_root()
    if size > (free := free_scratch_bytes()):
        raise RunError(
            f"This needs {format_size(size)} of scratch space, and {folder} has {format_size(free)} free. "
            "Set LONGRNN_SCRATCH to a folder on a larger disk."
        )


def scratch_root() -> str:
    """Give the folder for scratch files: LONGRNN_SCRATCH, or else one on a real disk."""
    folder = os.environ.get("LONGRNN_SCRATCH") or _disk_folder(tempfile.gettempdir())
    if not (Path(folder).is_dir() and os.access(folder, os.W_OK)):
        raise LongRNNError(f"Cannot write in {folder}. Set LONGRNN_SCRATCH to a writable folder.")
    return folder


@functools.cache
def _disk_folder(preferred: str) -> str:
    """Many systems keep /tmp in memory, where a spill would save nothing."""
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    for folder in (preferred, "/var/tmp", os.path.expanduser("~")):  # noqa: PTH111, as Path.home() may raise
        path = Path(folder).resolve()
        kind = next((kinds[point] for point in (path, *path.parents) if point in kinds), None)
        if os.access(folder, os.W_OK) and kind not in ("tmpfs", "ramfs"):
            return folder
    return preferred
