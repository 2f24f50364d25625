"""Files and folders at fsspec URLs. This is the only module that uses fsspec, and it loads it only for a URL.

It asks of a store only what all object stores give: a single object appears whole, and is seen as soon as it has.
"""

import contextlib
import dataclasses
import errno
import io
import os
import posixpath
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Self, TypeVar

from longrnn.errors import LongRNNError, RunError, quote
from longrnn.system.files import scratch_folder

if TYPE_CHECKING:
    import fsspec

T = TypeVar("T")

_URL = re.compile(r"((?:[a-z][\w+.-]+::)*)([a-z][\w+.-]+)://?(.*)", re.IGNORECASE | re.DOTALL)
"""With one slash too, which is what pathlib leaves of two."""
_BLOCK_BYTES = 8 << 20
_MOST_BLOCKS = 9000
"""S3 takes an object in at most 10,000 parts."""
_PAUSES = (0.1, 0.5, 2.0)
"""The seconds before each further attempt at a read."""

_large_transfer = threading.Lock()
"""Files of several blocks travel one at a time, so that threads do not multiply the memory that they take."""


def is_url(place: str | os.PathLike[str]) -> bool:
    """Say whether a place is written as a URL."""
    return bool(_URL.fullmatch(os.fspath(place)))


def locate(place: str | os.PathLike[str]) -> "Path | Remote":
    """Tell a local path from a URL, and refuse a URL that nothing installed can open."""
    if not (match := _URL.fullmatch(os.fspath(place))):
        return Path(place)
    chain, scheme, rest = match.groups()
    scheme = scheme.lower()
    if scheme in ("file", "local") and not chain:
        return locate("/" + rest.removeprefix("localhost/").lstrip("/"))
    url = f"{chain}{scheme}://{rest.rstrip('/')}"
    shown = re.sub(r"(://[^/:@]*):[^/@]*@", r"\1@", url)  # without a password
    if not rest.strip("/") and "::" not in url:
        raise LongRNNError(f"{shown} names no bucket. Write it like {scheme}://bucket/run.")
    if "cache::" in chain:
        raise LongRNNError(f"{shown} has a cache, which would hide what others write there. Give the plain URL.")

    import fsspec

    with _reaching(shown, "opened"):
        try:
            return Remote(shown, *fsspec.core.url_to_fs(url))
        except (ValueError, ImportError) as error:  # fsspec names the unknown scheme, or the package to install
            raise LongRNNError(
                f"{shown} cannot be opened. {str(error).rstrip('.')}. For a local folder of that name, give "
                "its full path."
            ) from None


@dataclasses.dataclass(frozen=True)
class Remote:
    """A file or a folder at a URL. Failures are raised as `RunError`, and transfers hold a few blocks in memory."""

    url: str
    system: "fsspec.AbstractFileSystem"
    path: str
    guard: Callable[[], None] = lambda: None
    """Called just before each change to anything here or below, which it may forbid by raising."""

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Self:
        return dataclasses.replace(self, url=f"{self.url}/{name}", path=posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        """The last part of the path, which can name a local copy."""
        last = posixpath.basename(self.path)
        return last if last not in ("", ".", "..") else "run"

    @property
    def parent(self) -> Self:
        """The folder that this is in."""
        return dataclasses.replace(self, url=self.url.rpartition("/")[0], path=posixpath.dirname(self.path))

    def require_bucket(self) -> None:
        """Refuse a bucket that does not exist. One that the credentials may not ask about is taken to exist."""
        if not self.system.async_impl:  # which all object stores' clients are
            return
        bucket = self.path.partition("/")[0]
        with self._reading():
            try:
                with contextlib.suppress(FileNotFoundError):
                    self.system.info(bucket)
                    return
                self.system.ls(bucket)  # gcsfs does not find an empty bucket if it may only list that
            except FileNotFoundError:
                raise LongRNNError(
                    f"{self} is in the bucket {quote(bucket)}, which does not exist. Check its name, or make it first."
                ) from None
            except OSError:
                return

    def is_file(self) -> bool:
        """Say whether there is a file here."""
        with self._reading():
            return self.system.info(self.path)["type"] == "file"
        return False

    def is_folder(self) -> bool:
        """Say whether this is a bucket, or has anything in it."""
        is_bucket = self.system.async_impl and "/" not in self.path
        return is_bucket or bool(self.names())

    def names(self) -> list[str]:
        """List what is directly in this folder."""
        with self._reading(), contextlib.suppress(NotADirectoryError):
            return self._relative(path.rstrip("/") for path in self.system.ls(self.path, detail=False))
        return []

    def files(self) -> list[str]:
        """List the files at any depth below this folder."""
        with self._reading():
            return self._relative(self.system.find(self.path))
        return []

    def read(self, most: int | None = None) -> bytes | None:
        """Give a small file's content, or None if there is no such file.

        With `most`, only so many bytes of a file that is not empty. That saves the request for its size.
        """
        limits = {} if most is None else {"start": 0, "end": most}
        with self._reading(), contextlib.suppress(NotADirectoryError):
            return _persistently(lambda: self.system.cat_file(self.path, **limits))
        return None

    def download(self, target: Path) -> bool:
        """Copy this file to `target`, and say whether there was one."""
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._reading():
            _persistently(lambda: self._get(target))
            return True
        target.unlink(missing_ok=True)
        return False

    def write(self, content: bytes) -> None:
        """Replace this file with `content`."""
        self._put(io.BytesIO(content), len(content))

    def upload(self, source: Path) -> None:
        """Replace this file with `source`, as far as that goes now: it may be growing."""
        with source.open("rb") as file:
            self._put(file, os.fstat(file.fileno()).st_size)

    def copy_from(self, twin: Self, source: Path) -> None:
        """Upload `source` or, if that is large, have the store copy `twin`, which has the same content."""
        if source.stat().st_size > _BLOCK_BYTES:
            self.guard()
            with _reaching(self.url, "written"), contextlib.suppress(NotImplementedError):
                self.system.cp_file(twin.path, self.path)
                return
        self.upload(source)

    def remove(self, *names: str) -> None:
        """Remove these files of this folder in turn, as far as they are there. The guard is asked once."""
        if names:
            self.guard()
        for file in map(self.__truediv__, names):
            with _reaching(file.url, "removed"), contextlib.suppress(FileNotFoundError):
                self.system.rm_file(file.path)

    def _get(self, target: Path) -> None:
        with self.system.open(self.path, "rb", block_size=_BLOCK_BYTES) as source:
            large = (getattr(source, "size", None) or 0) > _BLOCK_BYTES
            try:
                with _large_transfer if large else contextlib.nullcontext(), target.open("wb") as file:
                    shutil.copyfileobj(source, file, _BLOCK_BYTES)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                raise RunError(
                    f"{self} does not fit in {target.parent}. Set LONGRNN_SCRATCH to a folder on a larger disk."
                ) from None

    def _put(self, source: IO[bytes], size: int) -> None:
        with _reaching(self.url, "written"):
            if not self.system.async_impl:  # object stores need no folders, and would make a bucket of a mistyped name
                self.system.makedirs(posixpath.dirname(self.path), exist_ok=True)
            if size <= _BLOCK_BYTES:
                content = source.read(size)
                self.guard()
                self.system.pipe_file(self.path, content)
                return
            with _large_transfer:
                self._put_in_blocks(source, size)

    def _put_in_blocks(self, source: IO[bytes], size: int) -> None:
        block = max(_BLOCK_BYTES, size // _MOST_BLOCKS)
        file = self.system.open(self.path, "wb", block_size=block, autocommit=False)
        try:
            for start in range(0, size, block):
                file.write(source.read(min(block, size - start)))
            file.close()
            self.guard()
            file.commit()
        except BaseException:
            # Closed first, or the garbage collector would send what is left.
            for step in (file.close, file.discard):
                with contextlib.suppress(Exception):
                    step()
            raise

    def _relative(self, paths: Iterable[str]) -> list[str]:
        """Leave out the empty objects that stand for folders, and names that would lead out of a local copy."""
        prefix = posixpath.join(self.path, "")
        names = (path.removeprefix(prefix) for path in paths if path.startswith(prefix))
        return sorted({name for name in names if not {"", ".", ".."} & set(name.split("/"))})

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        """Read afresh, and end the block quietly if nothing is there."""
        with _reaching(self.url, "read"), contextlib.suppress(FileNotFoundError):
            self.system.invalidate_cache()
            yield


def _persistently(read: Callable[[], T]) -> T:
    """Try a read again from its start if it breaks off, or if the file is replaced meanwhile.

    Clients repeat a request that fails, but not every one repeats an answer that ends early.
    """
    for pause in _PAUSES:
        try:
            return read()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError, LongRNNError, MemoryError):
            raise
        except Exception:  # each store's client has errors of its own
            time.sleep(pause)
    return read()


@contextlib.contextmanager
def _reaching(url: str, verb: str) -> Iterator[None]:
    try:
        yield
    except (LongRNNError, MemoryError):
        raise
    except Exception as error:  # each store's client has errors of its own
        reason = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise RunError(
            f"{url} could not be {verb}: {reason}. Check the bucket's name, the credentials and the network, "
            "and run the same command again."
        ) from None


@contextlib.contextmanager
def working_copy(remote: Remote) -> Iterator[Path]:
    """Give a free local path that stands for `remote`, and is removed afterwards. Errors that name it name the URL."""
    with scratch_folder() as folder, naming(folder / remote.name, remote):
        yield folder / remote.name


@contextlib.contextmanager
def naming(local: Path, remote: Remote) -> Iterator[None]:
    """Make errors name the URL that the user gave, and not its local copy."""
    try:
        yield
    except RunError:
        raise  # a full disk is the local one
    except LongRNNError as error:
        error.args = (str(error).replace(str(local), str(remote)),)
        raise
