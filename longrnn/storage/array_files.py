"""Named NumPy arrays in a folder, through Orbax, with no work left under way when a call returns or fails.

Orbax's own handler awaits all arrays at once, and closes its event loop at the first failure. The writes beside it go
on, and call into the closed loop. It also writes nothing, without a word, in any process but the first.
"""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore

from longrnn.loggers import keeping_root_bare

with keeping_root_bare():  # Orbax logs while it is imported
    import orbax.checkpoint as ocp


class ArrayFiles:
    """Writes and reads folders of named arrays. `array_files` gives one."""

    def __init__(self, checkpointer: ocp.Checkpointer) -> None:
        self._checkpointer = checkpointer

    def write(self, folder: Path, arrays: dict[str, np.ndarray]) -> None:
        """Write the arrays as the new folder `folder`."""
        with _quiet_orbax():
            self._checkpointer.save(folder, args=ocp.args.Composite(arrays=ocp.args.PyTreeSave(arrays)))

    def read(self, folder: Path) -> dict[str, np.ndarray]:
        """Read the arrays that `write` put in `folder`."""
        with _quiet_orbax():
            stored = self._checkpointer.restore(folder, args=ocp.args.Composite(arrays=ocp.args.PyTreeRestore()))
        return stored["arrays"]


@contextlib.contextmanager
def array_files() -> Iterator[ArrayFiles]:
    """Give a reader and writer that waits for no other process: this one has gathered all that there is to write."""
    with _quiet_orbax():
        process = ocp.multihost.process_index()
        alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
        types = ocp.type_handlers.create_type_handler_registry((np.ndarray, _WaitingHandler()))
        arrays = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone, type_handler_registry=types)
        in_turn = ocp.options.AsyncOptions(create_directories_asynchronously=False)
        handler = ocp.CompositeCheckpointHandler(
            composite_options=ocp.CompositeOptions(multiprocessing_options=alone, async_options=in_turn),
            handler_registry=ocp.handlers.create_default_handler_registry(arrays=arrays),
        )
        checkpointer = ocp.Checkpointer(handler, multiprocessing_options=alone)
    try:
        yield ArrayFiles(checkpointer)
    finally:
        with _quiet_orbax():
            checkpointer.close()


class _WaitingHandler(ocp.type_handlers.NumpyHandler):
    """Orbax's handler of NumPy arrays, but with nothing left under way when a call ends."""

    async def serialize(self, values: Sequence[np.ndarray], infos: Sequence[Any], args: Any = None) -> list[Any]:
        """Write the arrays side by side, and return once every write has ended."""
        opening = [_create(value, info) for value, info in zip(values, infos, strict=True)]
        stores = _results(opening)
        writing = [
            store.write(value, can_reference_source_data_indefinitely=True)
            for store, value in zip(stores, values, strict=True)
        ]
        _results(writing)
        return []

    async def deserialize(self, infos: Sequence[Any], args: Any = None) -> list[np.ndarray]:
        """Read one array at a time."""
        arrays = []
        for index, info in enumerate(infos):
            arrays += await super().deserialize([info], args and [args[index]])
        return arrays


def _create(value: np.ndarray, info: Any) -> Any:
    """Start making the store that Orbax would: one compressed chunk."""
    spec = ocp.type_handlers.get_json_tspec_write(
        info, use_ocdbt=True, global_shape=value.shape, local_shape=value.shape, dtype=value.dtype, process_index=0
    )
    return tensorstore.open(spec, create=True, open=True, dtype=value.dtype, context=info.ts_context)


def _results(futures: Sequence[Any]) -> list[Any]:
    """Wait for all the futures before raising any one's error."""
    for future in futures:
        future.exception()
    return [future.result() for future in futures]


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
