"""The run folder: whose it is, what it was started with, and its log. Nothing here imports JAX."""

import contextlib
import errno
import itertools
import json
import logging
import os
from collections.abc import Container, Iterator
from pathlib import Path

import filelock

from longrnn.config import Config
from longrnn.errors import LongRNNError, RunError
from longrnn.own_code import Row
from longrnn.storage import migrate
from longrnn.storage.checkpoint_folder import saved_steps
from longrnn.storage.history import METRICS, step_of, whole_rows
from longrnn.storage.run_file import RunFile
from longrnn.system.files import (
    RUN_FILE,
    Json,
    ScratchError,
    mounted_bucket,
    replacing,
    require_folder_renames,
    set_aside,
    sync,
    write_json,
)

REPORT = "report.html"
OWNER = ".owner"
"""In a bucket, says which process may write."""
HOLDER = ".held-elsewhere.json"
"""On a host that only took part in a run, says which host has it."""
_LOCK = ".lock"

log = logging.getLogger(__name__)


class RunFolder:
    """A run on a disk. One in a bucket has the same methods, and uses those that do nothing here."""

    on_disk = True
    """Whether `path` outlasts this process. Only then may it hold the corpus and excerpts of the data."""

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
        (self.path / HOLDER).unlink(missing_ok=True)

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

    def has_results(self) -> bool:
        """Say whether there is a model or a checkpoint, which another run must not replace."""
        return self.model.exists() or self.had_checkpoint()

    def had_checkpoint(self) -> bool:
        """Say whether a checkpoint has been saved, whole or not."""
        return bool(saved_steps(self.checkpoints))

    def begun(self) -> RunFile | None:
        """Give the identity of the run that is here, if that has results."""
        return RunFile.read(self.path / RUN_FILE) if self.exists() and self.has_results() else None

    def check(self, config: Config, data: Json, *, only: Container[str] | None = None) -> bool:
        """Say whether this is a run to resume. Refuse anything else that is here, and changed settings or `data`.

        Before the data is read its defaults are unknown, so `only` the settings that were given can be compared.
        """
        if not self.exists():
            self._require_unused()
            return False
        stored = RunFile.read(self.path / RUN_FILE)
        changes = stored.changes(config, data, only)
        if not self.has_results():  # so another run may take its place
            return not changes and not stored.encoded_earlier
        if changes:
            raise LongRNNError(
                f"{self.path} holds another run: {'; '.join(changes)}. Undo that to resume it, or name another --out."
            )
        return True

    def strangers(self) -> list[str]:
        """Name what is here, but for what a run leaves if it is killed while it starts."""
        ours = (_LOCK, OWNER, f".{RUN_FILE}.", HOLDER, f".{HOLDER}.")
        return sorted(path.name for path in self.path.glob("*") if not path.name.startswith(ours))

    def _require_unused(self) -> None:
        require_unused(self.name, os.path.lexists(self.path) and not self.path.is_dir(), self.strangers())
        parent = next(folder for folder in (self.path, *self.path.absolute().parents) if os.path.lexists(folder))
        if not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise LongRNNError(f"--out {self.path} cannot be made, since {parent} is not a writable folder.")

    def locked(self) -> contextlib.AbstractContextManager[object]:
        """Take the folder's lock, and refuse to wait for another process that has it."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            return filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise LongRNNError(f"Another process is training in {self.path}. Wait, or name another --out.") from None
        except (NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (errno.ENOSYS, errno.ENOTSUP):
                raise
            raise mounted_bucket(self.path, "lock files") from None

    def describe(self, identity: RunFile, config: Config) -> None:
        """Write `run.json`, and `config.toml`, which is for people and for `--config`."""
        identity.write(self.path / RUN_FILE)
        # A value that code has replaced would be refused beside that code.
        lines = [line for line in config.toml().split("\n") if line.partition(" = ")[0] not in identity.replaced]
        if identity.replaced:
            lines.insert(0, f"# Code that was passed to longrnn.train stands in for {', '.join(identity.replaced)}.")
        with replacing(self.path / "config.toml") as file:
            file.write("\n".join(lines).encode())
        for leftover in self.path.glob(".*.*.partial"):
            if leftover.is_file():
                leftover.unlink()

    def note(self, name: str, value: Json) -> None:
        """Write a JSON file for the report."""
        write_json(self.path / f"{name}.json", value)

    def noted(self, name: str) -> Json:
        """Read one of the run's JSON files, or give an empty dict if it is not there."""
        path = self.path / f"{name}.json"
        return migrate.note(name, json.loads(path.read_bytes())) if path.exists() else {}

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
        """Keep the model under another name, since training that starts again would replace it with an early one."""
        if self.model.exists():
            log.warning(f"No checkpoint is whole, so training starts again. The model so far is now {self._aside()}.")

    def _aside(self) -> str:
        return str(set_aside(self.model, "earlier"))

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


def require_unused(out: str, is_file: bool, content: list[str]) -> None:
    """Refuse to begin a run where there is a file, or a folder with some content."""
    if is_file or content:
        problem = "is a file" if is_file else f"is not a run folder, and already holds {content[0]}"
        raise LongRNNError(f"--out {out} {problem}. Name a new or empty folder.")
