"""Which checkpoints a folder holds, and whether they are whole. Nothing here imports JAX."""

import json
from pathlib import Path
from typing import Any

from longrnn.errors import LongRNNError
from longrnn.system.files import checksum, seal

FORMAT_VERSION = 1
RECORD = "record/metadata"
CHECKSUMS = "checksums.json"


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
        record = json.loads((path / RECORD).read_bytes())
        whole = record.pop("record_sha256") == seal(record) and not damaged_file(path)
        return record if whole and record["format_version"] <= FORMAT_VERSION else None
    except (OSError, ValueError, LookupError, AttributeError, TypeError):
        return None


def refuse_later_format(path: Path, record: dict[str, Any]) -> None:
    """Refuse a checkpoint that a later release wrote, which must not be taken for a damaged one."""
    if record["format_version"] > FORMAT_VERSION:
        raise LongRNNError(
            f"{path} has format version {record['format_version']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade longrnn."
        )


def damaged_file(path: Path) -> str | None:
    """Name a file that fails its checksum. Without the list of files, the arrays' own checksum has to do."""
    files = json.loads((path / CHECKSUMS).read_bytes()) if (path / CHECKSUMS).exists() else {}
    return next(
        (name for name, digest in files.items() if not (path / name).is_file() or checksum(path / name) != digest), None
    )
