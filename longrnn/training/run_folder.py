"""The run folder: whose it is, what it was started with, and its log. Nothing here imports JAX."""

import contextlib
import itertools
import json
import logging
import math
import os
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import filelock

import longrnn
from longrnn.config import Config, flag
from longrnn.errors import LongRNNError, RunError
from longrnn.files import RUN_FILE, read_versioned, replacing, set_aside, sync, write_json

FORMAT_VERSION = 1

_LOCK = ".lock"
_LEARNING = ("data", "model", "batches", "optimiser")
"""The groups of settings that change what is learned. How files are read shows in the data's digest."""

log = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model, self.checkpoints, self.corpus = path / "model", path / "checkpoints", path / "corpus"
        self._metrics = path / "metrics.jsonl"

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
        if changes and self._has_results():
            raise LongRNNError(
                f"{self.path} holds another run: {'; '.join(changes)}. Undo that to resume it, or name another --out."
            )
        return not changes

    def defaults(self) -> dict[str, Any]:
        """Those that the run began with, which it keeps even if a later release has others."""
        stored = read_versioned(self.path / RUN_FILE, FORMAT_VERSION) if self.exists() and self._has_results() else {}
        return {name: stored["settings"][name] for name in stored.get("defaulted", ())}

    def _has_results(self) -> bool:
        return self.model.exists() or any(path.name.isdecimal() for path in self.checkpoints.glob("*"))

    def _check_empty(self) -> None:
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise LongRNNError(f"--out {self.path} is a file. Name a new or empty folder.")
        ours = (_LOCK, f".{RUN_FILE}.")  # what a run leaves if it is killed while it starts
        if others := sorted(path.name for path in self.path.glob("*") if not path.name.startswith(ours)):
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
    return ", ".join(f"digest {value:.8}" if name == "sha256" else f"{value:,} {name}" for name, value in data.items())
