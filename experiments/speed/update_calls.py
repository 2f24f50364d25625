"""The host's share of an update: its Python and C calls in all threads, as cProfile counts them, and its time.

Both are the difference between a long run and a shorter one, with default validation and saving. The network is so
small that the time, which is the main thread's, bounds what the host needs beside any device.
"""

import cProfile
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import longrnn
from experiments.measure import heading, row
from longrnn import Document, Span

SHORTER = 1000
LONGER = 7000
SMALL: dict[str, Any] = {"hidden_size": 4, "embed_size": 4, "ngrams": 1, "layers": 1, "crf": False, "quiet": True}
BATCH: dict[str, Any] = {"batch_size": 32, "bptt": 128, "valid_fraction": 0.002}


def documents(characters: int, shortest: int, longest: int) -> list[Document]:
    """Make up labelled texts with lengths between these two."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(shortest, longest, 2 * characters // (shortest + longest))
    texts = (rng.integers(97, 123, size, np.uint8).tobytes().decode() for size in sizes)
    texts = (" ".join(text[at : at + 9] for at in range(0, len(text), 10)) for text in texts)
    return [Document(text, [Span(at, at + 9, "ABC"[at % 3]) for at in range(0, len(text) - 9, 50)]) for text in texts]


def calls(work: Callable[[], object]) -> int:
    """Count the calls of all threads. From Python 3.12 one profile sees them all."""
    profiles = [cProfile.Profile()]

    def watch_this_thread(*_: object) -> None:
        profiles.append(cProfile.Profile())
        profiles[-1].enable()

    threading.setprofile(None if sys.version_info >= (3, 12) else watch_this_thread)
    profiles[0].runcall(work)
    threading.setprofile(None)
    return sum(entry.callcount for profile in profiles for entry in profile.getstats())


def seconds(work: Callable[[], object]) -> float:
    """Give the main thread's CPU time."""
    start = time.thread_time()
    work()
    return time.thread_time() - start


def per_update(measure: Callable[[Callable[[], object]], float], data: list[Document], **settings: Any) -> float:
    """Give what each further update adds to a measure."""

    def of_run(steps: int) -> float:
        with tempfile.TemporaryDirectory() as out:
            return measure(lambda: longrnn.train(data, out, steps=steps, **SMALL | BATCH | settings))

    of_run(100)  # which compiles
    return (of_run(LONGER) - of_run(SHORTER)) / (LONGER - SHORTER)


if __name__ == "__main__":
    texts = documents(2_000_000, 200, 4000)
    works: dict[str, tuple[list[Document], dict[str, Any]]] = {
        "2 M characters in long documents": (texts, {}),
        "2 M characters in sentences": (documents(2_000_000, 20, 120), {}),
        "A stride of 4": (texts, {"stride": 4}),
        "12 M characters, in shards": (documents(12_000_000, 200, 4000), {}),
    }
    heading("The host's share of an update of 32 x 128", "Data", "Calls", "Milliseconds")
    for name, (data, settings) in works.items():
        row(name, f"{per_update(calls, data, **settings):.1f}", f"{1000 * per_update(seconds, data, **settings):.3f}")
