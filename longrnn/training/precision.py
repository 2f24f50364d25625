"""The precision that `--dtype auto` stands for in a run. A run keeps the one that it began with."""

import dataclasses
import re
from typing import Any, cast

from longrnn.config import Config, Dtype
from longrnn.hardware import platforms


def dtype_for(config: Config, record: dict[str, Any] | None) -> Dtype:
    """Give the precision that was asked for, or else that of a checkpoint's record, or else the devices' fastest."""
    if config.machine.dtype == "auto" and record:
        stated = re.search(r", (\w+), kernel ", record["setup"]["device"])
        return cast(Dtype, stated[1]) if stated else "float32"
    return platforms.current().training_dtype(config.machine.dtype)


def in_dtype(config: Config, dtype: Dtype) -> Config:
    """Give the settings with this precision."""
    return dataclasses.replace(config, machine=dataclasses.replace(config.machine, dtype=dtype))
