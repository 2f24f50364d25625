"""The run folder: whose it is, what it was started with, and its log. Nothing here imports JAX."""

import contextlib
import errno
import itertools
import json
import logging
import os
import socket
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

import longrnn
from longrnn.config import Config
from longrnn.errors import LongRNNError, RunError
from longrnn.own_code import Row
from longrnn.settings import flag
from longrnn.storage import migrate
from longrnn.storage.checkpoint_folder import saved_steps
from longrnn.storage.history import METRICS, step_of, whole_rows
from longrnn.system.files import (
    RUN_FILE,
    ScratchError,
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
    quotes_data = True
    """Whether its files may hold excerpts of the data. Those that leave the machine may not."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)
        self.model = path / "model"
        self.checkpoints = path / "checkpoints"
        self.corpus = path / "corpus"
        self._metrics = path / METRICS

    def fetch(self) -> None:
        """Make the run readable at `path`."""

    def fetch_notes(self) -> None:
        """Make readable only what the report needs."""

    def take_over(self) -> None:
        """Get ready to write, with the lock held."""
        require_folder_renames(self.path, self.path)
        (self.path / _HOLDER).unlink(missing_ok=True)

    def start_publishing(self, step: int) -> None:
        """Begin to make what has been written outlast this machine, with the checkpoint of `step`."""

    def finish_publishing(self) -> None:
        """Wait for what `start_publishing` began."""

    def publish(self) -> None:
        """Make the model and the notes outlast this machine."""

    def publish_report(self) -> None:
        """Make the report outlast this machine."""

    def exists(self) -> bool:
        """Say whether a run has begun here."""
        return (self.path / RUN_FILE).is_file()

    def check(self, config: Config, data: dict[str, Any] | None = None, *, only: Container[str] | None = None) -> bool:
        """Say whether this is a run to resume. Refuse anything else that is here, and changed settings or `data`.

        Before the data is read its defaults are unknown, so `only` the settings that were given can be compared.
        """
        if not self.exists():
            self._check_empty()
            return False
        stored = self._stored()
        if not {"longrnn_version", "settings", "data"} <= stored.keys():
            raise LongRNNError(f"{self.path / RUN_FILE} is damaged or is not longrnn's. Name another --out.")
        # It lacks the settings that were added since. Those for reading may be whatever gives the same data.
        old = Config().flat(*_LEARNING) | config.flat("reading") | stored["settings"]
        replaced = {*stored.get("replaced", ()), *config.own.replaced_settings()}
        changes = [
            f"{flag(name)} was {_shown(old[name])} and is now {_shown(value)}"
            for name, value in config.flat(*_LEARNING).items()
            if old[name] != value and name not in replaced and (only is None or name in only)
        ]
        for part, new in (config.own.identity() | (data or {})).items():
            if (before := stored["data"].get(part)) != new:
                changes.append(f"the {part} has changed (it was {sketch(before)}, and is now {sketch(new)})")
        if changes and self.has_results():
            raise LongRNNError(
                f"{self.path} holds another run: {'; '.join(changes)}. Undo that to resume it, or name another --out."
            )
        return not changes

    def defaults(self) -> dict[str, Any]:
        """Give the defaults that the run began with, which it keeps even if a later release has others."""
        if not (self.exists() and self.has_results()):
            return {}
        stored = self._stored()
        return {name: value for name, value in stored["settings"].items() if name in stored["defaulted"]}

    def settled(self, given: Container[str]) -> dict[str, Any] | None:
        """Give the settings that the run began with, if resuming it leaves none for the data to decide.

        The data decides the default of a setting that was given then and is not now.
        """
        if not (self.exists() and self.has_results()):
            return None
        stored = self._stored()
        if all(name in given or name in stored["defaulted"] for name in stored["settings"]):
            return stored["settings"]
        return None

    def _stored(self) -> dict[str, Any]:
        return migrate.run(read_versioned(self.path / RUN_FILE, FORMAT_VERSION))

    def has_results(self) -> bool:
        """Say whether there is a model or a checkpoint, which another run must not replace."""
        return self.model.exists() or self.had_checkpoint()

    def had_checkpoint(self) -> bool:
        """Say whether a checkpoint has been saved, whole or not."""
        return bool(saved_steps(self.checkpoints))

    def holder(self) -> list[str] | None:
        """Give the host and the folder that have this run, if this host only took part in it."""
        try:
            note = json.loads((self.path / _HOLDER).read_bytes())
            return [note["host"], note["folder"]]
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def note_holder(self, holder: Sequence[str]) -> None:
        """Leave word of the host and the folder that have this run."""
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
        """Hold the folder's lock, and refuse to wait for another process that has it."""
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
        """Write `run.json`, which identifies the run, and `config.toml`, which is for people and for `--config`."""
        identity = {"format_version": FORMAT_VERSION, "longrnn_version": longrnn.__version__}
        settings = config.flat(*_LEARNING) | {"metric": config.stopping.metric, "tolerance": config.stopping.tolerance}
        replaced = config.own.replaced_settings()
        defaulted = [name for name in settings if name not in given and name not in replaced]
        about = {"settings": settings, "defaulted": defaulted, "replaced": replaced, "data": data}
        write_json(self.path / RUN_FILE, identity | about)
        with replacing(self.path / "config.toml") as file:
            file.write(_toml(config).encode())
        for leftover in self.path.glob(".*.*.partial"):
            leftover.unlink()

    def note(self, name: str, value: dict[str, Any]) -> None:
        """Write a JSON file for the report."""
        write_json(self.path / f"{name}.json", value)

    def noted(self, name: str) -> dict[str, Any]:
        """Read one of the run's JSON files, or give an empty dict if it is not there."""
        path = self.path / f"{name}.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def rows(self) -> list[Row]:
        """Read the whole rows of metrics.jsonl."""
        return whole_rows(self._metrics.read_bytes()) if self._metrics.exists() else []

    def rewind_metrics(self, step: int) -> None:
        """Drop the rows after `step`, which will be written again, and any row that a kill cut short."""
        with self._metrics.open("a+b") as file:
            file.seek(0)
            file.truncate(sum(map(len, itertools.takewhile(lambda line: step_of(line) <= step, file))))

    def log(self, row: Row) -> None:
        """Append a row to metrics.jsonl."""
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def sync_metrics(self) -> None:
        """Make sure that the rows so far are on the disk."""
        sync(self._metrics)

    def set_model_aside(self) -> None:
        """Rename the model, which training that starts again would replace with an early one."""
        if self.model.exists():
            aside = set_aside(self.model, "earlier")
            log.warning(f"No checkpoint is whole, so training starts again. The model so far is now {aside}.")

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Report a failure to write with what is safe and how to go on."""
        try:
            yield
        except OSError as error:
            steps = saved_steps(self.checkpoints)
            kept = f"The checkpoint of step {steps[-1]:,} is whole" if steps else "There is no checkpoint yet"
            in_scratch = isinstance(error, ScratchError) or not self.on_disk
            remedy = "set LONGRNN_SCRATCH to a folder on a larger disk" if in_scratch else "mend the permissions"
            raise RunError(
                f"{error.filename or self.path} could not be written: {error.strerror or error}. {kept}. "
                f"Free some disk space or {remedy}, and run the same command again."
            ) from None


def held_elsewhere(run: str, holder: Sequence[str], witnesses: Sequence[str]) -> LongRNNError:
    """Make the error for a run whose folder is on a host that no longer takes part."""
    host, folder = holder
    return LongRNNError(
        f"The run {run} cannot resume: it was kept in {folder} on the host {host}, and no process has it now. "
        f"Include that host, or copy its folder to --out on one of these. To begin again at step 0, name another "
        f"--out or remove {run} on {', '.join(witnesses)}. A bucket's URL as --out outlasts any host."
    )


def _toml(config: Config) -> str:
    """Give the settings as TOML, without the values that code has replaced, which would be refused beside it."""
    replaced = config.own.replaced_settings()
    lines = [line for line in config.toml().split("\n") if line.partition(" = ")[0] not in replaced]
    if replaced:
        lines.insert(0, f"# Code that was passed to longrnn.train stands in for {', '.join(replaced)}.")
    return "\n".join(lines)


def _shown(value: Any) -> str:
    return "not set" if value is None else json.dumps(value).strip('"')


def sketch(data: dict[str, Any] | None) -> str:
    """Put in words what `run.json` holds about one part of a run, such as its training data."""
    if data is None:
        return "not given"
    forms = {"sha256": "digest {value:.8}", "name": "{value}"}
    return ", ".join(forms.get(name, "{value:,} {name}").format(name=name, value=value) for name, value in data.items())
