"""Which checkpoints a folder holds, and whether they are whole. Nothing here imports JAX."""

import contextlib
import json
from pathlib import Path

from longrnn.storage import migrate
from longrnn.system.files import Json, checksum, seal

RECORD = "record/metadata"
"""Every format has its record here, so that any release can tell a later checkpoint from a damaged one."""
ARRAYS = "arrays.bin"


def saved_steps(folder: Path) -> list[int]:
    """List the steps that have a checkpoint, whole or not, in order."""
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def peek(folder: Path) -> Json | None:
    """Give the latest whole checkpoint's record, without its arrays."""
    for step in reversed(saved_steps(folder)):
        with contextlib.suppress(ValueError):
            return checked_record(folder / str(step))
    return None


def checked_record(path: Path) -> Json:
    """Give a checkpoint's record, once it and its arrays match their checksums. Damage raises ValueError.

    A checkpoint that a later release wrote raises LongRNNError, since it must not be set aside as a damaged one.
    """
    try:
        record = migrate.readable(json.loads((path / RECORD).read_bytes()), path)
        if record.pop("record_sha256") != seal(record):
            raise ValueError("its record does not match its checksum")
        if not migrate.orbax_arrays(path, record) and checksum(path / ARRAYS) != record["arrays_sha256"]:
            raise ValueError(f"{ARRAYS} does not match its checksum")
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(str(error)) from None
    return migrate.checkpoint(record)
