"""Checkpoints on a disk: a folder for each step, with a file of arrays and a JSON record.

The arrays' bytes lie end to end, and go between memory and the file without a copy. The record lists their names,
dtypes and shapes, and has a checksum of that file and of itself. The checkpoint before the latest is kept.
"""

import hashlib
import json
import logging
import shutil
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.errors import LongRNNError
from longrnn.storage.checkpoint_folder import ARRAYS, FORMAT_VERSION, RECORD, checked_record, saved_steps
from longrnn.system.files import seal, set_aside, sync, sync_tree

log = logging.getLogger(__name__)


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """Flatten a pytree into the names that its arrays have in a checkpoint."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def fill(template: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Rebuild a pytree like `template` from the arrays that `named_arrays` gave."""
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in named_arrays(template)])


def latest(folder: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
    """Read the arrays and the record of the latest whole checkpoint. Damaged ones are set aside."""
    for step in reversed(saved_steps(folder)):
        path = folder / str(step)
        try:
            record = checked_record(path)
            read = _read_format_1 if record["format_version"] == 1 else _read
            return read(path, record), record
        except (LongRNNError, MemoryError, ImportError):
            raise
        except Exception as error:  # Orbax raises a bare Exception for a truncated file
            aside = set_aside(path, "damaged")
            log.warning(f"The checkpoint {path} is damaged ({str(error)[:80]}). It is now {aside.name}, and unused.")
    return None


def write(folder: Path, step: int, arrays: dict[str, np.ndarray], record: dict[str, Any]) -> None:
    """Add a checkpoint, and remove all but the one before it.

    A folder is named by a step only while it is whole and on disk. All other work is done in a hidden one.
    """
    scratch = folder / ".partial"
    new = scratch / str(step)
    path = folder / str(step)
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        (new / RECORD).parent.mkdir(parents=True)
        record = {"format_version": FORMAT_VERSION, **record, **_write_arrays(new / ARRAYS, arrays)}
        (new / RECORD).write_text(json.dumps(record | {"record_sha256": seal(record)}))
        sync_tree(new)
        if path.exists():  # a signal came before the next step, or cut this one's validation short
            path.rename(scratch / "replaced")
        new.rename(path)
        sync(folder)
        for old in saved_steps(folder)[:-2]:
            (folder / str(old)).rename(scratch / str(old))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Write the arrays, and give what the record says of them."""
    digest = hashlib.sha256()
    index = []
    with path.open("wb") as file:
        for name in sorted(arrays):
            array = np.asarray(arrays[name], order="C")
            index.append([name, str(array.dtype), array.shape])
            digest.update(_bytes_of(array))
            file.write(_bytes_of(array))
    return {"arrays": index, "arrays_sha256": digest.hexdigest()}


def _read(path: Path, record: dict[str, Any]) -> dict[str, np.ndarray]:
    arrays = {name: np.empty(shape, jnp.dtype(dtype)) for name, dtype, shape in record["arrays"]}
    with (path / ARRAYS).open("rb") as file:
        for name, array in arrays.items():
            if file.readinto(_bytes_of(array)) != array.nbytes:
                raise ValueError(f"{ARRAYS} ends within {name}")
    return arrays


def _read_format_1(path: Path, record: dict[str, Any]) -> dict[str, np.ndarray]:
    """Read the folders that Orbax wrote. Their checksum covers the arrays as they were in memory."""
    from longrnn.storage import orbax_arrays

    path = path.resolve()
    arrays = orbax_arrays.read([path, *(path / f"more-{number}" for number in range(record["more"]))])
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(_bytes_of(np.ascontiguousarray(array)))
    if digest.hexdigest() != record["arrays_sha256"]:
        raise ValueError("it does not match its checksum")
    return arrays


def _bytes_of(array: np.ndarray) -> memoryview:
    """View a contiguous array's memory, whatever its dtype and shape."""
    return array.reshape(-1).view(np.uint8).data
