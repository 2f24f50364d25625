"""Which checkpoints a folder holds, and whether they are whole. Nothing here imports JAX."""

import json
from pathlib import Path
from typing import Any

from longrnn.errors import LongRNNError
from longrnn.system.files import checksum, seal

FORMAT_VERSION = 2
RECORD = "record/metadata"
"""Every format has its record here, so that any release can tell a later checkpoint from a damaged one."""
ARRAYS = "arrays.bin"
_FORMAT_1_CHECKSUMS = "checksums.json"


def saved_steps(folder: Path) -> list[int]:
    """List the steps that have a checkpoint, whole or not, in order."""
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def peek(folder: Path) -> dict[str, Any] | None:
    """Give the latest whole checkpoint's record, without holding its arrays."""
    records = (whole_record(folder / str(step)) for step in reversed(saved_steps(folder)))
    return next(filter(None, records), None)


def whole_record(path: Path) -> dict[str, Any] | None:
    """Give a checkpoint's record, unless the checkpoint is damaged or of a later format."""
    try:
        return checked_record(path)
    except (LongRNNError, ValueError):
        return None


def checked_record(path: Path) -> dict[str, Any]:
    """Give a checkpoint's record, once all its files match their checksums. Damage raises ValueError.

    A checkpoint that a later release wrote raises LongRNNError, since it must not be set aside as a damaged one.
    """
    try:
        record = json.loads((path / RECORD).read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            raise LongRNNError(
                f"{path} has format version {record['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade longrnn."
            )
        if record.pop("record_sha256") != seal(record):
            raise ValueError("its record does not match its checksum")
        for name, digest in _file_checksums(path, record).items():
            if checksum(path / name) != digest:
                raise ValueError(f"{name} does not match its checksum")
    except (OSError, LookupError, AttributeError, TypeError) as error:
        raise ValueError(str(error)) from None
    return record


def _file_checksums(path: Path, record: dict[str, Any]) -> dict[str, str]:
    """In format 1 the list of files may be missing. The arrays' own checksum then has to do."""
    if record["format_version"] > 1:
        return {ARRAYS: record["arrays_sha256"]}
    listing = path / _FORMAT_1_CHECKSUMS
    return json.loads(listing.read_bytes()) if listing.exists() else {}
