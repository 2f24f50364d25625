"""What earlier releases stored, turned into today's form as it is opened. Nothing else reads a version.

Models, runs, checkpoints and corpora share one version, and only the newest is written. Raise it whenever an earlier
release would misread what is written, after adding runs of the present version to `tests/fixtures`.
"""

import hashlib
import re
from pathlib import Path

import numpy as np

from longrnn.config import Config
from longrnn.errors import LongRNNError, quote
from longrnn.settings import Values
from longrnn.system.files import Json

FORMAT_VERSION = 3

_GONE = ("reading_version", "reading-version")
_EXON = [
    *(("start", "<i8"), ("end", "<i8"), ("gene", "<i8"), ("transcript", "<i8")),
    *(("strand", "i1"), ("phase", "i1"), ("partial", "u1")),
]


def stamped(content: Json) -> Json:
    """Give what is to be stored, with the version that is written."""
    return {"format_version": FORMAT_VERSION, **content}


def readable(stored: Json, path: Path) -> Json:
    """Give back what was read from `path`, unless a later release wrote it."""
    version = stored["format_version"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise LongRNNError(
            f"{path} has format version {quote(version)}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade longrnn."
        )
    return stored


def settings(stored: Values) -> Json:
    """Give stored settings, such as those of `config.toml`, without any that no longer exist."""
    return {name: value for name, value in stored.items() if name not in _GONE}


def model(stored: Json) -> Json:
    """Give what `model.json` holds."""
    lacking: Json = {"stride": 1, "crf": False, "growth": None, "network": None, "behaviour": None}
    lacking |= {"time_scale": None, "pooling": None, "spectrum": 0, "network_args": {}}
    return lacking | description(stored) | {"reading": settings(stored["reading"])}


def description(stored: Json) -> Json:
    """Give the description of an encoder and its classes, which both a model and a corpus have."""
    if stored.get("features"):
        stored = stored | {"features": {"limits": None, "flagged": [], "rate": None, "units": []} | stored["features"]}
    if stored.get("scheme") == "gene models" and "lengths" not in stored:
        any_length = [[], [0.0]]
        intron = [[1, 1], [0.0]] if stored["spliced"] else any_length  # which passes two ticks
        decoding = {"site_bonus": 1.0, "drops_shadows": False}
        stored = stored | decoding | {"lengths": [intron, any_length, any_length], "front": "folded"}
    return {"fold": "none"} | stored


def run(stored: Json, plain: Values) -> Json:
    """Give what `run.json` holds. The settings that were added since get their `plain` values, whatever the data."""
    is_earlier = stored["format_version"] < 3
    added = {name: value for name, value in plain.items() if name not in stored["settings"]}
    return {
        "replaced": [],
        "read_earlier": is_earlier,
        "encoded_earlier": is_earlier,
        **stored,
        "settings": settings(stored["settings"]) | added,
        "defaulted": [*stored["defaulted"], *added],
    }


def note(name: str, stored: Json) -> Json:
    """Give one of the notes that a run's report is made from."""
    if name != "plan":
        return stored
    lacking = {"features": None, "host_bytes": 0, "excerpt": None}
    return lacking | stored | {"settings": Config().flat() | settings(stored["settings"])}


def corpus_part(stored: Json, name: str) -> Json:
    """Give the description of the training or the validation part of a run's corpus."""
    exons = {"file": f"{name}.exons", "dtype": _EXON} if stored.get("exons") else None
    return {"levels": 2, "annotations": exons} | stored


def origin(stored: Json) -> Json:
    """Give the note of the files that a run's corpus was read from."""
    reading = Config().flat("reading") | settings(stored["reading"])
    return {"files": stored["files"], "reading": reading, "excerpt": stored["excerpt"]}


def checkpoint(record: Json) -> Json:
    """Give a checkpoint's record. Earlier ones name their precision only in the words for the device."""
    setup = record["setup"]
    dtype = re.search(r", (\w+), kernel ", setup["device"])
    earlier: Json = {"dtype": dtype[1] if dtype else "float32", "compiler options": {}, "XLA_FLAGS": ""}
    network = {"network": {"behaviour": None} | setup["network"]} if "network" in setup else {}
    return record | {"setup": earlier | setup | network}


def orbax_arrays(path: Path, record: Json) -> dict[str, np.ndarray] | None:
    """Read the arrays of a checkpoint of format 1, and give None for any other. Damage raises ValueError.

    Orbax wrote them with TensorStore, in one or more folders. Their checksum covers them as they were in memory.
    """
    if record["format_version"] > 1:
        return None
    import tensorstore

    arrays = {}
    for part in ("", *(f"more-{number}" for number in range(record["more"]))):
        folder = {"driver": "file", "path": f"{path.resolve() / part / 'arrays'}/"}
        store = tensorstore.KvStore.open({"driver": "ocdbt", "base": folder}).result()
        for name in {key.decode().rpartition("/")[0] for key in store.list().result()}:
            arrays[name] = tensorstore.open({"driver": "zarr"}, kvstore=store / f"{name}/").result().read().result()
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    if digest.hexdigest() != record["arrays_sha256"]:
        raise ValueError("its arrays do not match their checksum")
    return arrays
