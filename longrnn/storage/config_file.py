"""Settings in a TOML file."""

import tomllib
from pathlib import Path

from longrnn.config import GROUPS, group_of
from longrnn.errors import LongRNNError
from longrnn.settings import Values
from longrnn.storage import migrate
from longrnn.system.files import Json, StrPath


def given_settings(settings: Values, file: StrPath | None) -> Json:
    """Merge the settings of a TOML file with `settings`, which override them."""
    return {**(_read_toml(Path(file)) if file is not None else {}), **settings}


def _read_toml(path: Path) -> Json:
    """Read the settings in a flat TOML file, each checked by itself so that an error can name its line."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except OSError as error:
        raise LongRNNError(f"{path}: {error.strerror}. Check the path given to --config.") from None
    except ValueError as error:
        raise LongRNNError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    except RecursionError:
        raise LongRNNError(
            f"{path} nests lists or tables too deeply to be read. Give each setting one value or a flat list, as in "
            "layers = 2."
        ) from None
    settings: Json = {}
    for key, value in migrate.settings(table).items():
        name = key.replace("-", "_")
        try:
            if isinstance(value, dict):
                raise LongRNNError(f"[{key}] is a table. Put all settings at the top level.")
            if name in settings:
                raise LongRNNError(f"{name} is set twice. Keep one.")
            GROUPS[group_of(name)].of(**{name: value})
        except LongRNNError as error:
            keys = [line.split("=")[0].strip(" \t[]\"'") for line in text.split("\n")]
            line = f", line {keys.index(key) + 1}" if key in keys else ""
            raise LongRNNError(f"{path}{line}: {error}") from None
        settings[name] = value
    return settings
