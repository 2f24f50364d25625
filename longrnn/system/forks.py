"""The refusal to use JAX in a fork of a process that has started it. Nothing here imports JAX.

A fork has none of its parent's threads, so JAX would wait for them for ever.
"""

import os
import sys
import threading
from pathlib import Path

from longrnn.errors import LongRNNError


def require_unforked() -> None:
    """Raise an error if this process is such a fork."""
    if _is_fork:
        raise LongRNNError(
            "This process was forked from one in which JAX had started, and JAX would hang in it. Start workers with "
            'multiprocessing.get_context("spawn") and pass them the model, or fork before the first model is loaded.'
        )


def _jax_has_started() -> bool:
    # JAX's own function for this takes a lock, which a thread of the parent may have held.
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def _has_lost_its_threads() -> bool:
    """Whether JAX has started, and yet all threads are Python's. That shows a fork from before this was imported."""
    threads = Path("/proc/self/task")
    return _jax_has_started() and threads.is_dir() and len(list(threads.iterdir())) <= threading.active_count()


def _note_fork() -> None:
    global _is_fork
    _is_fork = _jax_has_started()


_is_fork = _has_lost_its_threads()
os.register_at_fork(after_in_child=_note_fork)
