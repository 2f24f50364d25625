"""The rows of metrics.jsonl for TensorBoard as well."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from longrnn.errors import LongRNNError
from longrnn.own_code import Row


def writer_class() -> type:
    """Import tensorboardX's writer, or say how to install it."""
    try:
        from tensorboardX import SummaryWriter
    except ImportError:
        raise LongRNNError("--tensorboard needs tensorboardX. Install it with: pip install tensorboardX") from None
    return SummaryWriter


@contextlib.contextmanager
def board(folder: Path, step: int) -> Iterator[Callable[[Row], None]]:
    """Give a function that logs a row to `folder`. What an earlier process logged after `step` is withdrawn."""
    with writer_class()(str(folder.resolve()), purge_step=step + 1, flush_secs=10) as writer:

        def log(row: Row) -> None:
            for name, value in row.items():
                if name != "step" and value is not None:
                    writer.add_scalar(name.replace("valid_", "valid/"), value, row["step"])

        yield log
