"""What earlier releases stored, turned into today's form as it is opened. Nothing else knows a version."""

from typing import Any

from longrnn.settings import Values

Json = dict[str, Any]

_GONE = ("reading_version", "reading-version")
_BEFORE_THEY_EXISTED = {"stride": 1, "crf": False, "tolerance": 0}
"""The values that a stored run gets for settings that it lacks, where the default would change what it learns."""
_EXON = [
    *(("start", "<i8"), ("end", "<i8"), ("gene", "<i8"), ("transcript", "<i8")),
    *(("strand", "i1"), ("phase", "i1"), ("partial", "u1")),
]


def settings(stored: Values) -> Json:
    """Give the settings of a config file, without those that no longer exist."""
    return {name: value for name, value in stored.items() if name not in _GONE}


def run(stored: Json) -> Json:
    """Give what `run.json` holds."""
    if not isinstance(stored.get("settings"), dict):
        return stored
    defaulted = [*stored.get("defaulted", ()), *(_BEFORE_THEY_EXISTED.keys() - stored["settings"].keys())]
    return stored | {"settings": _BEFORE_THEY_EXISTED | settings(stored["settings"]), "defaulted": defaulted}


def model(stored: Json) -> Json:
    """Give what `model.json` holds."""
    return stored | {"reading": settings(stored.get("reading", {}))}


def corpus_part(stored: Json, name: str) -> Json:
    """Give the description of the training or the validation part of a run's corpus."""
    had = {"file": f"{name}.exons", "dtype": _EXON} if stored.get("exons") else None
    return {"levels": 2, "annotations": had} | stored


def origin(stored: Json) -> Json:
    """Give the note of the files that a run's corpus was read from."""
    return stored | {"reading": settings(stored["reading"])}
