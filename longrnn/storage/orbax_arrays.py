"""Reading the arrays of a checkpoint of format 1, which Orbax wrote. Importing Orbax is slow, so import this late."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from longrnn.loggers import keeping_root_bare

with keeping_root_bare():  # Orbax logs while it is imported
    import orbax.checkpoint as ocp


def read(folders: Sequence[Path]) -> dict[str, np.ndarray]:
    """Read the named arrays of all these folders, without waiting for any other process."""
    with _quiet_orbax():
        process = ocp.multihost.process_index()
        alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
        types = ocp.type_handlers.create_type_handler_registry((np.ndarray, _OneAtATime()))
        trees = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone, type_handler_registry=types)
        handler = ocp.CompositeCheckpointHandler(
            composite_options=ocp.CompositeOptions(multiprocessing_options=alone),
            handler_registry=ocp.handlers.create_default_handler_registry(arrays=trees),
        )
        arrays: dict[str, np.ndarray] = {}
        with ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
            for folder in folders:
                stored = checkpointer.restore(folder, args=ocp.args.Composite(arrays=ocp.args.PyTreeRestore()))
                arrays |= stored["arrays"]
        return arrays


class _OneAtATime(ocp.type_handlers.NumpyHandler):
    """Orbax's own handler awaits all arrays at once, and after a failure the others call into a closed event loop."""

    async def deserialize(self, infos: Sequence[Any], args: Any = None) -> list[np.ndarray]:
        """Read one array at a time."""
        arrays = []
        for index, info in enumerate(infos):
            arrays += await super().deserialize([info], args and [args[index]])
        return arrays


@contextlib.contextmanager
def _quiet_orbax() -> Iterator[None]:
    """Keep Orbax from logging the failures that it also raises, and from giving the root logger a handler for good."""
    orbax = str(Path(ocp.__file__).parent)

    def from_elsewhere(record: logging.LogRecord) -> bool:
        return not record.pathname.startswith(orbax)

    absl = logging.getLogger("absl")
    absl.addFilter(from_elsewhere)
    try:
        with keeping_root_bare():
            yield
    finally:
        absl.removeFilter(from_elsewhere)
