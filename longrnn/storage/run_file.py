"""What `run.json` holds: the settings and the data that a run began with, which it must have again to resume."""

import json
from collections.abc import Container
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

import longrnn
from longrnn.config import Config
from longrnn.errors import LongRNNError
from longrnn.settings import flag
from longrnn.storage import migrate
from longrnn.system.files import Json, write_json

_LEARNING = ("data", "model", "batches", "optimiser")
"""The groups of settings that change what is learned. How files are read shows in the data's digest."""
_MOST_GROWTH = 1.5


@dataclass(frozen=True)
class RunFile:
    """The identity of a run."""

    settings: Json
    defaulted: list[str]
    """The settings that were not given. The run keeps their values, even if a later release has other defaults."""
    replaced: list[str]
    """The settings that the user's code stands in for."""
    data: Json
    """All else that the run is made from, such as its training data, each by its sizes and a digest."""
    read_earlier: bool = False
    """Whether `data` is as an earlier release read it, so that the same files may now give another digest."""
    encoded_earlier: bool = False
    """Whether an earlier release chose the ids and the classes, so that fitting them again may give others."""

    @classmethod
    def of(cls, config: Config, given: Container[str], data: Json, begun: Self | None) -> Self:
        """Describe a run whose user has `given` these of its settings, and which goes on from any that has `begun`."""
        settings = _recorded(config)
        replaced = list(config.own.replaced_settings())
        defaulted = [name for name in settings if name not in given and name not in replaced]
        return cls(settings, defaulted, replaced, data, encoded_earlier=bool(begun and begun.encoded_earlier))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file, in any format."""
        try:
            stored = migrate.run(migrate.readable(json.loads(path.read_bytes()), path), _recorded(Config()))
            return cls(**{field.name: stored[field.name] for field in fields(cls)})
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise LongRNNError(f"{path} is damaged or is not longrnn's. Restore it, or name another --out.") from None

    def write(self, path: Path) -> None:
        """Replace the file."""
        write_json(path, migrate.stamped({"longrnn_version": longrnn.__version__, **asdict(self)}))

    def defaults(self) -> Json:
        """Give the settings that the run took by default."""
        return {name: value for name, value in self.settings.items() if name in self.defaulted}

    def resembles(self, data: Json) -> bool:
        """Say whether the training data has about the size that it had, as the same files would by any rules."""
        old, new = (parts["training data"]["positions"] for parts in (self.data, data))
        return max(old, new) <= _MOST_GROWTH * min(old, new)

    def changes(self, config: Config, data: Json, only: Container[str] | None = None) -> list[str]:
        """Say how these parts of the `data` differ from the run's, and the settings or, if it is given, `only` some."""
        replaced = {*self.replaced, *config.own.replaced_settings()}
        changes = [
            f"{flag(name)} was {_shown(self.settings[name])} and is now {_shown(value)}"
            for name, value in config.flat(*_LEARNING).items()
            if self.settings[name] != value and name not in replaced and (only is None or name in only)
        ]
        for part, new in (config.own.identity() | data).items():
            if (old := self.data.get(part)) != new:
                changes.append(f"the {part} has changed (it was {sketch(old)}, and is now {sketch(new)})")
        return changes


def sketch(part: Json | None) -> str:
    """Put in words what `run.json` holds about one part of a run, such as its training data."""
    if part is None:
        return "not given"
    forms = {"sha256": "digest {value:.8}", "name": "{value}"}
    return ", ".join(forms.get(name, "{value:,} {name}").format(name=name, value=value) for name, value in part.items())


def _recorded(config: Config) -> Json:
    return config.flat(*_LEARNING) | {"metric": config.stopping.metric, "tolerance": config.stopping.tolerance}


def _shown(value: object) -> str:
    return "not set" if value is None else json.dumps(value).strip('"')
