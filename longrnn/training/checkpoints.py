"""Checkpoints through Orbax: named arrays and a JSON record, written in the background.

Orbax notices neither a flipped bit nor a loss of power, so every file has a checksum, which is checked before Orbax
sees it, and the checkpoint before the latest is kept. Orbax also holds up to three copies of what it is writing, so a
large state goes in several parts.
"""

import hashlib
import json
import logging
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import orbax.checkpoint as ocp

from longrnn.errors import LongRNNError, RunError
from longrnn.files import checksum, seal, set_aside, sync, sync_tree

FORMAT_VERSION = 1
_PART_BYTES = 8 << 20
_CHECKSUMS = "checksums.json"

log = logging.getLogger(__name__)


def named_arrays(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def fill(template: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The reverse of `named_arrays`."""
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in named_arrays(template)])


def writing_bytes(sizes: Sequence[int]) -> int:
    """What writing or reading arrays of these sizes takes beside them."""
    return 3 * min(sum(sizes), max(_PART_BYTES, *sizes))


def saved_steps(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def peek(folder: Path) -> dict[str, Any] | None:
    """The latest checkpoint's record, if it is whole, without holding its arrays."""
    try:
        path = folder / str(saved_steps(folder)[-1])
        record = json.loads((path / "record" / "metadata").read_bytes())
        whole = record.pop("record_sha256") == seal(record) and not _damaged_file(path)
    except (OSError, ValueError, LookupError, AttributeError, TypeError):
        return None
    return record if whole and record["format_version"] <= FORMAT_VERSION else None


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        logging.getLogger("absl").setLevel(logging.CRITICAL)  # failures are raised, and Orbax would log them as well
        # If the root logger has no handler, Orbax gives it one for good. So it gets Python's default, for now.
        self._placeholder = logging.NullHandler() if logging.root.handlers else logging.StreamHandler()
        logging.root.addHandler(self._placeholder)
        self._checkpointer, self._hook, sys.unraisablehook = _checkpointer(), sys.unraisablehook, self._unraisable
        self._thread = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._checkpointer.close()
        logging.root.removeHandler(self._placeholder)
        sys.unraisablehook = self._hook
        self.wait()

    def _unraisable(self, event: Any) -> None:
        """After a write has failed, those that were under way beside it find nobody waiting."""
        if str(event.exc_value) != "Event loop is closed":
            self._hook(event)

    def latest(self) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
        """The arrays and the record of the latest whole checkpoint. Damaged ones are set aside."""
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
        """Start saving. The arrays must not change until `wait` or the next `save`."""
        self.wait()
        self._saving = self._thread.submit(self._write, step, arrays, record)

    def wait(self) -> None:
        saving, self._saving = self._saving, None
        try:
            if saving:
                saving.result()
        except MemoryError:
            raise
        except Exception as error:
            raise RunError(
                f"A checkpoint could not be written in {self._folder}: {str(error)[:200]}. The earlier ones are whole. "
                "Free some disk space, or mend the permissions, and run the same command again."
            ) from None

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
        items = ocp.args.Composite(arrays=ocp.args.StandardSave(first), record=ocp.args.JsonSave(record))
        scratch = self._folder / ".partial"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        try:
            self._checkpointer.save(scratch / str(step), args=items)
            for number, part in enumerate(more):
                items = ocp.args.Composite(arrays=ocp.args.StandardSave(part))
                self._checkpointer.save(scratch / str(step) / f"more-{number}", args=items)
            new, path = scratch / str(step), self._folder / str(step)
            files = {str(file.relative_to(new)): checksum(file) for file in sorted(new.rglob("*")) if file.is_file()}
            (new / _CHECKSUMS).write_text(json.dumps(files, indent=1))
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
        record = json.loads((path / "record" / "metadata").read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            raise LongRNNError(
                f"{path} has format version {record['format_version']}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade longrnn."
            )
        if record.pop("record_sha256") != seal(record):
            raise ValueError("its record does not match its checksum")
        if name := _damaged_file(path):
            raise ValueError(f"{name} does not match its checksum")
        arrays: dict[str, np.ndarray] = {}
        for part in (path, *(path / f"more-{number}" for number in range(record["more"]))):
            items = ocp.args.Composite(arrays=ocp.args.StandardRestore())
            arrays |= self._checkpointer.restore(part, args=items)["arrays"]
        if record["arrays_sha256"] != _arrays_checksum(arrays):
            raise ValueError("it does not match its checksum")
        return arrays, record


def _parts(arrays: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    parts: list[dict[str, np.ndarray]] = [{}]
    for name, array in sorted(arrays.items(), key=lambda item: item[1].nbytes):
        if parts[-1] and array.nbytes + sum(other.nbytes for other in parts[-1].values()) > _PART_BYTES:
            parts.append({})
        parts[-1][name] = array
    return parts


def _checkpointer() -> Any:
    """One that waits for no other process: the first has gathered all that there is to write."""
    alone = ocp.options.MultiprocessingOptions(primary_host=0, active_processes={0})
    handlers = ocp.handlers.create_default_handler_registry(
        arrays=ocp.StandardCheckpointHandler(multiprocessing_options=alone),
        record=ocp.JsonCheckpointHandler(multiprocessing_options=alone),
    )
    options = ocp.CompositeOptions(multiprocessing_options=alone)
    handler = ocp.CompositeCheckpointHandler(composite_options=options, handler_registry=handlers)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _damaged_file(path: Path) -> str | None:
    """Without the list of files, the arrays' own checksum has to do."""
    files = json.loads((path / _CHECKSUMS).read_bytes()) if (path / _CHECKSUMS).exists() else {}
    return next(
        (name for name, digest in files.items() if not (path / name).is_file() or checksum(path / name) != digest), None
    )


def _arrays_checksum(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
