"""One small run with dropout, across an epoch's end, for the tests that break it in some way."""

import contextlib
import json

import longrnn
from tests.support import TINY, metrics, toy_documents

DOCUMENTS = [*toy_documents(40), *toy_documents(1, 1, (100, 101))]
SETTINGS = TINY | {"dropout": 0.3, "lookahead": 3, "eval_every": 10}

SIGNAL_AT_STEP = """
import os, sys
from longrnn.cli import run
from tests.training.runs import before_updates
number, at = int(sys.argv.pop(1)), int(sys.argv.pop(1))
before_updates(setattr, lambda step: step == at and os.kill(os.getpid(), number))
run()
"""


def before_updates(patch, hook):
    """Have `hook(step)` called at the last moment before each update changes the weights. `patch` is like `setattr`."""
    from longrnn.training.bursts import Fused, Staged

    fused, staged = Fused.take, Staged.take

    def take_fused(self, weights, steps, guard):
        hook(steps.start)
        return fused(self, weights, steps, guard)

    def take_staged(self, weights, steps, guard):
        return staged(self, weights, steps, lambda work: (guard(work), hook(steps.start))[0])

    patch(Fused, "_continues", lambda *_: False)
    patch(Fused, "take", take_fused)
    patch(Staged, "take", take_staged)


def train(out, data=DOCUMENTS, **changes):
    longrnn.train(data, out, quiet=True, **SETTINGS | {"steps": 40} | changes)
    return out


def final_state(run):
    """Covers the weights, the optimiser, the carries, the look-ahead and the best model."""
    record = json.loads((run / "checkpoints" / "40" / "record" / "metadata").read_text())
    progress = record["progress"]
    return record["arrays_sha256"], progress["best"], progress["worse"], (run / "model" / "model.json").read_text()


def losses(run):
    return [(row["step"], row["loss"]) for row in metrics(run)]


@contextlib.contextmanager
def compilations():
    """Give a list that gets the name of each program that is compiled, or fetched from the cache on disk."""
    import jax

    names = []

    def note(event, _, fun_name="", **__):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        jax.jit(lambda x: x)(0)
        assert names.pop()
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
