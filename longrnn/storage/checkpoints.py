"""Checkpoints on a disk: a folder for each step, with a file of arrays and a JSON record.

The arrays' bytes lie end to end, and go between memory and the file without a copy. The record lists their names,
dtypes and shapes, and has a checksum of that file and of itself. The checkpoint before the latest is kept.
"""

import hashlib
import json
import logging
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.arrays import Tree
from longrnn.storage import migrate
from longrnn.storage.checkpoint_folder import ARRAYS, RECORD, checked_record, saved_steps
from longrnn.system.column import bytes_of
from longrnn.system.files import Json, replacing_folder, seal, set_aside

log = logging.getLogger(__name__)


def named_arrays(tree: Tree) -> dict[str, np.ndarray]:
    """Flatten a pytree into the names that its arrays have in a checkpoint."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def fill(template: Tree, arrays: dict[str, np.ndarray]) -> Tree:
    """Rebuild a pytree like `template` from the arrays that `named_arrays` gave."""
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in named_arrays(template)])


def latest(folder: Path) -> tuple[dict[str, np.ndarray], Json] | None:
    """Read the arrays and the record of the latest whole checkpoint. Damaged ones are set aside."""
    for step in reversed(saved_steps(folder)):
        path = folder / str(step)
        try:
            record = checked_record(path)
            return migrate.orbax_arrays(path, record) or _read_arrays(path / ARRAYS, record), record
        except ValueError as error:
            aside = set_aside(path, "damaged")
            log.warning(f"The checkpoint {path} is damaged ({str(error)[:80]}). It is now {aside.name}, and unused.")
    return None


def write(folder: Path, step: int, arrays: dict[str, np.ndarray], record: Json) -> None:
    """Add a checkpoint, which appears only when whole. Then remove all but the one before it, and what kills left."""
    folder.mkdir(exist_ok=True)
    with replacing_folder(folder / str(step)) as new:
        record = migrate.stamped(record | _write_arrays(new / ARRAYS, arrays))
        (new / RECORD).parent.mkdir()
        (new / RECORD).write_text(json.dumps(record | {"record_sha256": seal(record)}))
    for old in [*folder.glob(".*"), *(folder / str(each) for each in saved_steps(folder)[:-2])]:
        shutil.rmtree(old, ignore_errors=True)


def _write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> Json:
    """Write the arrays, and give what the record says of them."""
    digest = hashlib.sha256()
    index = []
    with path.open("wb") as file:
        for name in sorted(arrays):
            array = np.asarray(arrays[name], order="C")
            index.append([name, str(array.dtype), array.shape])
            digest.update(bytes_of(array))
            file.write(bytes_of(array))
    return {"arrays": index, "arrays_sha256": digest.hexdigest()}


def _read_arrays(path: Path, record: Json) -> dict[str, np.ndarray]:
    arrays = {name: np.empty(shape, jnp.dtype(dtype)) for name, dtype, shape in record["arrays"]}
    with path.open("rb") as file:
        for name, array in arrays.items():
            if file.readinto(bytes_of(array)) != array.nbytes:
                raise ValueError(f"{ARRAYS} ends within {name}")
    return arrays
