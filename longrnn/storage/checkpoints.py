"""Checkpoints through Orbax: named arrays and a JSON record, written in the background.

Orbax notices neither a flipped bit nor a loss of power, so every file has a checksum, which is checked before Orbax
sees it, and the checkpoint before the latest is kept. Orbax also holds up to three copies of what it is writing, so a
large state goes in several parts.
"""

import contextlib
import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from longrnn.errors import LongRNNError, RunError
from longrnn.storage.array_files import array_files
from longrnn.storage.checkpoint_folder import (
    CHECKSUMS,
    FORMAT_VERSION,
    RECORD,
    damaged_file,
    refuse_later_format,
    saved_steps,
)
from longrnn.system.files import checksum, seal, set_aside, sync, sync_tree

_PART_BYTES = 8 << 20

log = logging.getLogger(__name__)


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """Flatten a pytree into the names that its arrays have in a checkpoint."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def fill(template: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Rebuild a pytree like `template` from the arrays that `named_arrays` gave."""
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in named_arrays(template)])


def writing_bytes(sizes: Sequence[int]) -> int:
    """Give the memory that writing or reading arrays of these sizes takes beside them."""
    return 3 * min(sum(sizes), max(_PART_BYTES, *sizes))


class Checkpoints:
    """A folder of checkpoints, of which one at a time is written in the background."""

    def __init__(self, folder: Path, publish: Callable[[int], None] = lambda step: None) -> None:
        """`publish` is called in the background with each step that has been written."""
        self._publish = publish
        self._folder = folder.resolve()
        self._resources = contextlib.ExitStack()
        self._arrays = self._resources.enter_context(array_files())
        self._thread = self._resources.enter_context(ThreadPoolExecutor(1))
        self._writing: Future[None] | None = None
        self._saving: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()
        self.wait()

    def latest(self) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        """Read the arrays and the record of the latest whole checkpoint. Damaged ones are set aside."""
        for step in reversed(saved_steps(self._folder)):
            path = self._folder / str(step)
            try:
                return self._read(path)
            except (LongRNNError, MemoryError):
                raise
            except Exception as error:  # Orbax raises a bare Exception for a truncated file
                aside = set_aside(path, "damaged")
                log.warning(
                    f"The checkpoint {path} is damaged ({str(error)[:80]}). It is now {aside.name}, and unused."
                )
        return None

    def save(self, step: int, arrays: dict[str, np.ndarray], record: dict[str, Any]) -> None:
        """Start saving. The arrays must not change until a wait or the next `save`."""
        self.wait()
        self._writing = self._thread.submit(self._write, step, arrays, record)
        self._saving = self._thread.submit(self._finish, step, self._writing)

    def wait_for_arrays(self) -> None:
        """Wait only until the arrays may change again, while an upload goes on."""
        if self._writing and self._writing.exception():
            self.wait()

    def wait(self) -> None:
        """Wait until the last checkpoint is written and published, and raise what went wrong with it."""
        saving = self._saving
        self._writing = None
        self._saving = None
        try:
            if saving:
                saving.result()
        except (LongRNNError, MemoryError):
            raise
        except Exception as error:
            raise RunError(
                f"A checkpoint could not be written in {self._folder}: {_cause(error)}. The earlier ones are whole. "
                "Free some disk space, or mend the permissions, and run the same command again."
            ) from None

    def _finish(self, step: int, writing: Future[None]) -> None:
        writing.result()
        self._publish(step)

    def _write(self, step: int, arrays: dict[str, np.ndarray], record: dict[str, Any]) -> None:
        """A folder is named by a step only while it is whole and on disk. All other work is done in a hidden one."""
        first, *more = _parts(arrays)
        record = {
            "format_version": FORMAT_VERSION,
            **record,
            "more": len(more),
            "arrays_sha256": _arrays_checksum(arrays),
        }
        record["record_sha256"] = seal(record)
        scratch = self._folder / ".partial"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        try:
            new = scratch / str(step)
            path = self._folder / str(step)
            self._arrays.write(new, first)
            for number, part in enumerate(more):
                self._arrays.write(new / f"more-{number}", part)
            (new / RECORD).parent.mkdir()
            (new / RECORD).write_text(json.dumps(record))
            files = {str(file.relative_to(new)): checksum(file) for file in sorted(new.rglob("*")) if file.is_file()}
            (new / CHECKSUMS).write_text(json.dumps(files, indent=1))
            sync_tree(scratch)
            if path.exists():  # a signal came before the next step, or cut this one's validation short
                path.rename(scratch / "replaced")
            new.rename(path)
            sync(self._folder)
            for old in saved_steps(self._folder)[:-2]:
                (self._folder / str(old)).rename(scratch / str(old))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _read(self, path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        record = json.loads((path / RECORD).read_bytes())
        refuse_later_format(path, record)
        if record.pop("record_sha256") != seal(record):
            raise ValueError("its record does not match its checksum")
        if name := damaged_file(path):
            raise ValueError(f"{name} does not match its checksum")
        arrays: dict[str, np.ndarray] = {}
        for part in (path, *(path / f"more-{number}" for number in range(record["more"]))):
            arrays |= self._arrays.read(part)
        if record["arrays_sha256"] != _arrays_checksum(arrays):
            raise ValueError("it does not match its checksum")
        return arrays, record


def _cause(error: Exception) -> str:
    """TensorStore gives the system's reason only after several long paths."""
    code = re.search(r"os_error_code='(\d+)'", str(error))
    return os.strerror(int(code[1])) if code else str(error)[:200]


def _parts(arrays: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    parts: list[dict[str, np.ndarray]] = [{}]
    for name, array in sorted(arrays.items(), key=lambda item: item[1].nbytes):
        if parts[-1] and array.nbytes + sum(other.nbytes for other in parts[-1].values()) > _PART_BYTES:
            parts.append({})
        parts[-1][name] = array
    return parts


def _arrays_checksum(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()
