"""A run in a bucket: training uses a local working copy, which is fetched at the start and mirrored at each checkpoint.

The bucket has the layout of a local run, without the encoded corpus. Three rules stand in for renames and locks.

- A checkpoint's record goes up last, after the log and the model that belong to it, and is removed first.
- The run that began last owns the bucket. It says so in one object, which is read before every change. So a successor
  never waits, and a run that has been replaced stops after at most one more request.
- Whatever is fetched is checked against its checksums, and the checkpoint before the latest is kept.
"""

import contextlib
import dataclasses
import itertools
import json
import logging
import secrets
import shutil
import socket
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from longrnn.config import Config
from longrnn.errors import LongRNNError, RunError
from longrnn.storage import model_folder, remote_model
from longrnn.storage.checkpoint_folder import RECORD, refuse_later_format, whole_record
from longrnn.storage.history import METRICS, VALIDATION
from longrnn.storage.run_folder import OWNER, REPORT, RunFolder
from longrnn.system.files import RUN_FILE
from longrnn.system.remote import Remote, working_copy

_SETTINGS = (RUN_FILE, "config.toml")
_NOTES = ("plan.json", VALIDATION, METRICS)

log = logging.getLogger(__name__)


@contextlib.contextmanager
def open_run(place: Path | Remote) -> Iterator[RunFolder]:
    """Give the run folder at a path or a URL. Nothing is read until its `fetch`."""
    if isinstance(place, Path):
        yield RunFolder(place)
    else:
        with working_copy(place) as path:
            yield RemoteRun(path, place)


class RemoteRun(RunFolder):
    """A run at a URL, through a local working copy at `path`."""

    on_disk = False

    def __init__(self, path: Path, remote: Remote) -> None:
        super().__init__(path)
        self.name = str(remote)
        self._remote = remote
        self._owned = dataclasses.replace(remote, guard=self._require_ownership)
        self._claim = f"{socket.gethostname()} {secrets.token_hex(8)}\n".encode()
        self._fetched: object = None
        self._damaged: set[int] = set()
        self._sent: dict[str, object] = {}
        """What marks the version that the bucket has of the model, of the latest checkpoint and of growing files."""

    def fetch(self) -> None:
        """Bring the working copy up to date. Checkpoints come first, so that the rest is at least as new."""
        description = self._remote / "model" / model_folder.DESCRIPTION
        run = (self._remote / RUN_FILE).read()
        if run is None:
            self._require_unused()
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
        (self._remote / OWNER).write(self._claim)
        self.fetch()
        self.path.mkdir(exist_ok=True)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Take no lock, since the working copy is this process's alone."""
        yield

    def had_checkpoint(self) -> bool:
        return bool(self._damaged) or super().had_checkpoint()

    def describe(self, config: Config, given: Container[str], data: dict[str, Any]) -> None:
        super().describe(config, given, data)
        for name in _SETTINGS:
            (self._owned / name).upload(self.path / name)

    def set_model_aside(self) -> None:
        if self.model.exists():
            taken = self._remote.names()
            aside = next(name for n in itertools.count(1) if (name := f"model.earlier-{n}") not in taken)
            for file in self.model.iterdir():
                (self._owned / aside / file.name).upload(file)
            log.warning(
                f"No checkpoint is whole, so training starts again. The model so far is now {self._remote / aside}."
            )

    def publish(self, step: int | None = None) -> None:
        for name in (*_SETTINGS, *_NOTES):
            if (self.path / name).exists():
                (self._owned / name).upload(self.path / name)
        for file in sorted(self.path.glob("tensorboard/*")):
            name = f"tensorboard/{file.name}"
            if self._sent.get(name) != (size := file.stat().st_size):
                (self._owned / name).upload(file)
                self._sent[name] = size
        if self.model.exists() and self._sent.get("model") != (identity := model_folder.identity(self.model)):
            remote_model.send(self.model, self._owned / "model")
            self._sent["model"] = identity
        if step is not None:
            self._send_checkpoint(step)

    def publish_report(self) -> None:
        """Upload the report. Any process may: it is made from the other files, and nothing reads it."""
        (self._remote / REPORT).upload(self.path / REPORT)

    def _require_unused(self) -> None:
        if self._remote.is_file():
            raise LongRNNError(f"--out {self.name} is a file. Name a new or empty folder.")
        if others := [name for name in self._remote.names() if name != OWNER]:
            raise LongRNNError(
                f"--out {self.name} is not a run folder, and already holds {others[0]}. Name a new or empty folder."
            )

    def _require_ownership(self) -> None:
        owner = (self._remote / OWNER).read()
        if owner is None:
            raise RunError(f"{self.name} was removed while this process was training in it. It has stopped.")
        if owner != self._claim:
            host = owner.decode(errors="replace").partition(" ")[0][:100]
            raise RunError(
                f"Another process, on {host}, has taken over the run in {self.name} and goes on from its last "
                "checkpoint. This one has stopped. To train two runs at once, give each its own --out."
            )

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
            still_there = all((remote / name).download(folder / name) for name in steps[step])
            if still_there and whole_record(folder):
                self._sent["checkpoint"] = (folder / RECORD).read_bytes()
                return
            if still_there:
                with contextlib.suppress(ValueError, LookupError, TypeError):
                    refuse_later_format(folder, json.loads((folder / RECORD).read_bytes()))
                log.warning(f"The checkpoint {remote} is damaged, and unused.")
                self._damaged.add(step)
            shutil.rmtree(folder)

    def _send_checkpoint(self, step: int) -> None:
        folder = self.checkpoints / str(step)
        record = (folder / RECORD).read_bytes()
        if record == self._sent.get("checkpoint"):
            return
        steps = self._checkpoint_files()
        self._remove_checkpoint(step, steps.pop(step, []))
        names = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
        for name in sorted(names, key=lambda name: name == RECORD):
            (self._owned / "checkpoints" / str(step) / name).upload(folder / name)
        self._sent["checkpoint"] = record
        self._damaged.discard(step)
        earlier = [old for old, names in steps.items() if old < step and RECORD in names and old not in self._damaged]
        for old in steps.keys() - {max(earlier, default=None)}:
            self._remove_checkpoint(old, steps[old])

    def _remove_checkpoint(self, step: int, names: list[str]) -> None:
        for name in sorted(names, key=lambda name: name != RECORD):
            (self._owned / "checkpoints" / str(step) / name).remove()
