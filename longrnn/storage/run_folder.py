"""The run folder: whose it is, what it was started with, and its log. Nothing here imports JAX."""

import contextlib
import errno
import itertools
import json
import logging
import math
import os
import socket
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

import longrnn
from longrnn.config import Config, flag
from longrnn.errors import LongRNNError, RunError
from longrnn.storage.checkpoint_folder import saved_steps
from longrnn.system.files import (
    RUN_FILE,
    mounted_bucket,
    read_versioned,
    replacing,
    require_folder_renames,
    set_aside,
    sync,
    write_json,
)

FORMAT_VERSION = 1

REPORT = "report.html"
OWNER = ".owner"
"""In a bucket, says which process may write."""

_LOCK = ".lock"
_HOLDER = ".held-elsewhere.json"
_LEARNING = ("data", "model", "batches", "optimiser")
"""The groups of settings that change what is learned. How files are read shows in the data's digest."""

log = logging.getLogger(__name__)


class RunFolder:
    """A run on a disk. One in a bucket has the same methods, and uses those that do nothing here."""

    on_disk = True
    """Whether `path` outlasts this process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)
        self.model = path / "model"
        self.checkpoints = path / "checkpoints"
        self.corpus = path / "corpus"
        self._metrics = path / "metrics.jsonl"

    def fetch(self) -> None:
        """Make the run readable at `path`."""

    def fetch_notes(self) -> None:
        """Make readable only what the report needs."""

    def take_over(self) -> None:
        """Get ready to write, with the lock held."""
        require_folder_renames(self.path, self.path)
        (self.path / _HOLDER).unlink(missing_ok=True)

    def publish(self, step: int | None = None) -> None:
        """Make what has been written outlast this machine, with the checkpoint of `step`."""

    def publish_report(self) -> None:
        """Make the report outlast this machine."""

    def exists(self) -> bool:
        return (self.path / RUN_FILE).is_file()

    def check(self, config: Config, data: dict[str, Any] | None = None, *, only: Container[str] | None = None) -> bool:
        """Whether this is a run to resume. Refuses anything else that is here, and changed settings or `data`.

        Before the data is read its defaults are unknown, so `only` the settings that were given can be compared.
        """
        if not self.exists():
            self._check_empty()
            return False
        stored = read_versioned(self.path / RUN_FILE, FORMAT_VERSION)
        if not {"longrnn_version", "settings", "data"} <= stored.keys():
            raise LongRNNError(f"{self.path / RUN_FILE} is damaged or is not longrnn's. Name another --out.")
        old = Config().flat(*_LEARNING) | stored["settings"]  # a setting added since then had its default
        changes = [
            f"{flag(name)} was {_shown(old[name])} and is now {_shown(value)}"
            for name, value in config.flat(*_LEARNING).items()
            if old[name] != value and (only is None or name in only)
        ]
        for part, new in (data or {}).items():
            if (before := stored["data"].get(part)) != new:
                changes.append(f"the {part} has changed (it was {_sketch(before)}, and is now {_sketch(new)})")
        if changes and self.has_results():
            raise LongRNNError(
                f"{self.path} holds another run: {'; '.join(changes)}. Undo that to resume it, or name another --out."
            )
        return not changes

    def defaults(self) -> dict[str, Any]:
        """Those that the run began with, which it keeps even if a later release has others."""
        stored = read_versioned(self.path / RUN_FILE, FORMAT_VERSION) if self.exists() and self.has_results() else {}
        return {name: stored["settings"][name] for name in stored.get("defaulted", ())}

    def has_results(self) -> bool:
        return self.model.exists() or self.had_checkpoint()

    def had_checkpoint(self) -> bool:
        return bool(saved_steps(self.checkpoints))

    def holder(self) -> list[str] | None:
        """Give the host and the folder that have this run, if this host only took part in it."""
        try:
            note = json.loads((self.path / _HOLDER).read_bytes())
            return [note["host"], note["folder"]]
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def note_holder(self, holder: Sequence[str]) -> None:
        if not self._strangers():
            self.path.mkdir(parents=True, exist_ok=True)
            write_json(self.path / _HOLDER, {"host": holder[0], "folder": holder[1]})

    def _strangers(self) -> list[str]:
        """Name what is here, but for what a run leaves if it is killed while it starts."""
        ours = (_LOCK, OWNER, f".{RUN_FILE}.", _HOLDER, f".{_HOLDER}.")
        return sorted(path.name for path in self.path.glob("*") if not path.name.startswith(ours))

    def _check_empty(self) -> None:
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise LongRNNError(f"--out {self.path} is a file. Name a new or empty folder.")
        if holder := self.holder():
            raise held_elsewhere(self.name, holder, [socket.gethostname()])
        if others := self._strangers():
            raise LongRNNError(
                f"--out {self.path} is not a run folder, and already holds {others[0]}. Name a new or empty folder."
            )
        parent = next(folder for folder in (self.path, *self.path.absolute().parents) if os.path.lexists(folder))
        if not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise LongRNNError(f"--out {self.path} cannot be made, since {parent} is not a writable folder.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise LongRNNError(f"Another process is training in {self.path}. Wait, or name another --out.") from None
        except (NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (errno.ENOSYS, errno.ENOTSUP):
                raise
            raise mounted_bucket(self.path, "lock files") from None
        with lock:
            yield

    def describe(self, config: Config, given: Container[str], data: dict[str, Any]) -> None:
        """`run.json` identifies the run. `config.toml` is for people, and for `--config`."""
        identity = {"format_version": FORMAT_VERSION, "longrnn_version": longrnn.__version__}
        settings = config.flat(*_LEARNING) | {"metric": config.stopping.metric}
        defaulted = [name for name in settings if name not in given]
        write_json(self.path / RUN_FILE, {**identity, "settings": settings, "defaulted": defaulted, "data": data})
        with replacing(self.path / "config.toml") as file:
            file.write(config.toml().encode())
        for leftover in self.path.glob(".*.*.partial"):
            leftover.unlink()

    def note(self, name: str, value: dict[str, Any]) -> None:
        """For the report."""
        write_json(self.path / f"{name}.json", value)

    def noted(self, name: str) -> dict[str, Any]:
        path = self.path / f"{name}.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def rows(self) -> list[dict[str, Any]]:
        """The whole rows of metrics.jsonl."""
        lines = self._metrics.read_bytes().splitlines(keepends=True) if self._metrics.exists() else []
        return [json.loads(line) for line in lines if _step_of(line) < math.inf]

    def rewind_metrics(self, step: int) -> None:
        """Drop the rows after `step`, which will be written again, and any row that a kill cut short."""
        with self._metrics.open("a+b") as file:
            file.seek(0)
            file.truncate(sum(map(len, itertools.takewhile(lambda line: _step_of(line) <= step, file))))

    def log(self, row: dict[str, Any]) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def sync_metrics(self) -> None:
        sync(self._metrics)

    def set_model_aside(self) -> None:
        """Training that starts again would replace it with an early one."""
        if self.model.exists():
            aside = set_aside(self.model, "earlier")
            log.warning(f"No checkpoint is whole, so training starts again. The model so far is now {aside}.")

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"{error.filename or self.path} could not be written: {error.strerror or error}. The last checkpoint "
                "and model are whole. Free some disk space or mend the permissions, and run the same command again."
            ) from None


def held_elsewhere(run: str, holder: Sequence[str], witnesses: Sequence[str]) -> LongRNNError:
    host, folder = holder
    return LongRNNError(
        f"The run {run} cannot resume: it was kept in {folder} on the host {host}, and no process has it now. "
        f"Include that host, or copy its folder to --out on one of these. To begin again at step 0, name another "
        f"--out or remove {run} on {', '.join(witnesses)}. A bucket's URL as --out outlasts any host."
    )


def _step_of(line: bytes) -> float:
    try:
        return json.loads(line)["step"] if line.endswith(b"\n") else math.inf
    except (ValueError, KeyError, TypeError):
        return math.inf


def _shown(value: Any) -> str:
    return "not set" if value is None else json.dumps(value).strip('"')


def _sketch(data: dict[str, Any] | None) -> str:
    if data is None:
        return "not given"
    forms = {"sha256": "digest {value:.8}", "name": "{value}"}
    return ", ".join(forms.get(name, "{value:,} {name}").format(name=name, value=value) for name, value in data.items())
