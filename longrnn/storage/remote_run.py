"""A run in a bucket: training uses a local working copy, which is fetched at the start and mirrored at each checkpoint.

The bucket has the layout of a local run, without the encoded corpus. Three rules stand in for renames and locks.

- A checkpoint's record goes up last, after the log and the model that belong to it, and is removed first.
- One process holds the run's lease, which is checked before every change. So a run that has been replaced stops after
  the requests that it has already sent.
- Whatever is fetched is checked against its checksums, and the checkpoint before the latest is kept.

Training never waits for an upload. Checkpoints that are superseded while one is on its way stay behind.
"""

import collections
import contextlib
import dataclasses
import itertools
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from longrnn.config import Config
from longrnn.storage import model_folder, remote_model
from longrnn.storage.checkpoint_folder import ARRAYS, RECORD, checked_record
from longrnn.storage.history import METRICS, VALIDATION, without_quotes
from longrnn.storage.lease import Lease
from longrnn.storage.run_file import RunFile
from longrnn.storage.run_folder import OWNER, REPORT, RunFolder, require_unused
from longrnn.system.background import Background
from longrnn.system.files import RUN_FILE, Json, StrPath, checksum
from longrnn.system.remote import Remote, working_copy

T = TypeVar("T")

_SETTINGS = (RUN_FILE, "config.toml")
_NOTES = ("plan.json", VALIDATION, METRICS)
_SIDE_BY_SIDE = 8

log = logging.getLogger(__name__)


@contextlib.contextmanager
def open_run(place: Path | Remote) -> Iterator[RunFolder]:
    """Give the run folder at a path or a URL. Nothing is read until its `fetch`."""
    if isinstance(place, Path):
        yield RunFolder(place)
    else:
        with working_copy(place) as path, contextlib.closing(RemoteRun(path, place)) as run:
            yield run


class RemoteRun(RunFolder):
    """A run at a URL, through a local working copy at `path`."""

    on_disk = False

    def __init__(self, path: Path, remote: Remote) -> None:
        super().__init__(path)
        self.name = str(remote)
        self._remote = remote
        self._lease = Lease(remote)
        self._owned = dataclasses.replace(remote, guard=self._lease.require)
        self._uploader = Background("longrnn-uploader")
        self._waiting = collections.deque[tuple[Path, int]]()
        """The snapshot that is to go up next, and its checkpoint's step."""
        self._fetched: object = None
        self._damaged: set[int] = set()
        self._sent: dict[str, object] = {}
        """What marks the version that the bucket has of the model, of the latest checkpoint and of each note."""

    def close(self) -> None:
        """Give up the lease. Any upload that a failure or a second signal has left ends at its next request."""
        self._lease.release()
        with contextlib.suppress(Exception):
            self._uploader.close()

    def fetch(self) -> None:
        """Bring the working copy up to date. Checkpoints come first, so that the rest is at least as new."""
        description = self._remote / "model" / model_folder.DESCRIPTION
        run = (self._remote / RUN_FILE).read()
        if run is None:
            self._require_unused_bucket()
            state = None
        else:
            state = run, description.read(), self._checkpoint_files()
        if state == self._fetched:
            return
        shutil.rmtree(self.path, ignore_errors=True)
        self._sent.clear()
        if state:
            self._fetch_checkpoint(state[2])
            if remote_model.fetch(self._remote / "model", self.model):
                self._sent["model"] = model_folder.identity(self.model)
            self.fetch_notes()
        self._fetched = state

    def fetch_notes(self) -> None:
        for name in (RUN_FILE, *_NOTES):
            (self._remote / name).download(self.path / name)

    def take_over(self) -> None:
        """Claim the run, and then fetch whatever its last owner has added since the first look."""
        self._lease.acquire()
        self.fetch()
        self.path.mkdir(exist_ok=True)

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Take no lock, since the working copy is this process's alone."""
        return contextlib.nullcontext()

    def had_checkpoint(self) -> bool:
        return bool(self._damaged) or super().had_checkpoint()

    def describe(self, identity: RunFile, config: Config) -> None:
        super().describe(identity, config)
        for name in _SETTINGS:
            self._send_note(self.path, name)

    def note(self, name: str, value: Json) -> None:
        """Write a note without the plan's excerpt of the training data, or a validation's worst stretches."""
        super().note(name, {key: each for key, each in without_quotes(value).items() if key != "excerpt"})

    def _aside(self) -> str:
        taken = self._remote.names()
        aside = self._owned / next(name for n in itertools.count(1) if (name := f"model.earlier-{n}") not in taken)
        for file in self.model.iterdir():
            (aside / file.name).upload(file)
        return str(aside)

    def start_publishing(self, step: int) -> None:
        """Queue a snapshot of the working copy, in place of any that is still waiting. Raise an earlier one's error."""
        self._uploader.check()
        with contextlib.suppress(IndexError):
            shutil.rmtree(self._waiting.pop()[0])
        self._waiting.append((self._snapshot(step), step))
        self._uploader.submit(self._send_waiting)

    def finish_publishing(self) -> None:
        self._uploader.wait()

    def publish(self) -> None:
        self.finish_publishing()
        _side_by_side(self._uploads(self.path))

    def publish_report(self) -> None:
        """Upload the report. Any process may: it is made from the other files, and nothing reads it."""
        (self._remote / REPORT).upload(self.path / REPORT)

    def _require_unused_bucket(self) -> None:
        self._remote.require_bucket()
        content = [name for name in self._remote.names() if not name.startswith(OWNER)]
        require_unused(self.name, self._remote.is_file(), content)

    def _checkpoint_files(self) -> dict[int, list[str]]:
        steps: dict[int, list[str]] = {}
        for path in (self._remote / "checkpoints").files():
            step, _, name = path.partition("/")
            if step.isdecimal() and name:
                steps.setdefault(int(step), []).append(name)
        return steps

    def _fetch_checkpoint(self, steps: dict[int, list[str]]) -> None:
        """Fetch the latest whole one only."""
        for step in sorted((step for step, names in steps.items() if RECORD in names), reverse=True):
            remote = self._remote / "checkpoints" / str(step)
            folder = self.checkpoints / str(step)
            if all(_side_by_side([partial((remote / name).download, folder / name) for name in steps[step]])):
                try:
                    checked_record(folder)
                except ValueError:
                    log.warning(f"The checkpoint {remote} is damaged, and unused.")
                    self._damaged.add(step)
                else:
                    self._sent["checkpoint"] = (folder / RECORD).read_bytes()
                    return
            shutil.rmtree(folder)

    def _snapshot(self, step: int) -> Path:
        """Link what goes up with a checkpoint into a new folder. Training replaces these files, or only appends."""
        snapshot = Path(tempfile.mkdtemp(dir=self.path.parent))
        for name in (*_SETTINGS, *_NOTES, "tensorboard", "model", f"checkpoints/{step}"):
            if (self.path / name).is_dir():
                shutil.copytree(self.path / name, snapshot / name, copy_function=_link)
            elif (self.path / name).exists():
                _link(self.path / name, snapshot / name)
        return snapshot

    def _send_waiting(self) -> None:
        try:
            snapshot, step = self._waiting.pop()
        except IndexError:  # it was superseded, and an earlier call has sent its successor
            return
        self._send_checkpoint(snapshot, step)
        shutil.rmtree(snapshot)

    def _uploads(self, copy: Path) -> list[Callable[[], None]]:
        """List the sending of the model and the notes of `copy`, which may go in any order."""
        boards = [file.relative_to(copy).as_posix() for file in copy.glob("tensorboard/*")]
        notes = [name for name in (*_SETTINGS, *_NOTES, *boards) if (copy / name).exists()]
        return [partial(self._send_model, copy / "model"), *(partial(self._send_note, copy, name) for name in notes)]

    def _send_note(self, copy: Path, name: str) -> None:
        version = checksum(copy / name)
        if self._sent.get(name) != version:
            (self._owned / name).upload(copy / name)
            self._sent[name] = version

    def _send_model(self, folder: Path) -> None:
        if folder.exists() and self._sent.get("model") != (identity := model_folder.identity(folder)):
            remote_model.send(folder, self._owned / "model")
            self._sent["model"] = identity

    def _send_checkpoint(self, copy: Path, step: int) -> None:
        folder = copy / "checkpoints" / str(step)
        remote = self._owned / "checkpoints" / str(step)
        record = (folder / RECORD).read_bytes()
        if record == self._sent.get("checkpoint"):
            _side_by_side(self._uploads(copy))
            return
        steps = self._checkpoint_files()
        self._remove_checkpoint(step, steps.pop(step, []))
        uploads = self._uploads(copy)
        uploads.append(partial((remote / ARRAYS).upload, folder / ARRAYS))
        _side_by_side(uploads)
        (remote / RECORD).write(record)
        self._sent["checkpoint"] = record
        self._damaged.discard(step)
        earlier = [old for old, names in steps.items() if old < step and RECORD in names and old not in self._damaged]
        for old in steps.keys() - {max(earlier, default=None)}:
            self._remove_checkpoint(old, steps[old])

    def _remove_checkpoint(self, step: int, names: list[str]) -> None:
        (self._owned / "checkpoints" / str(step)).remove(*sorted(names, key=lambda name: name != RECORD))


def _side_by_side(transfers: Sequence[Callable[[], T]]) -> list[T]:
    """Make the transfers in threads. All have ended by the time that this returns or raises."""
    with ThreadPoolExecutor(_SIDE_BY_SIDE, "longrnn-transfer") as threads:
        return list(threads.map(lambda transfer: transfer(), transfers))


def _link(source: StrPath, target: StrPath) -> None:
    try:
        os.link(source, target)
    except OSError:  # not every file system has hard links
        shutil.copyfile(source, target)
