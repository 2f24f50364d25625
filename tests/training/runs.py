"""One small run with dropout, across an epoch's end, for the tests that break it in some way."""

import json

import longrnn
from tests.support import TINY, metrics, toy_documents

DOCUMENTS = [*toy_documents(40), *toy_documents(1, 1, (100, 101))]
SETTINGS = TINY | {"dropout": 0.3, "lookahead": 3, "eval_every": 10}

SIGNAL_AT_STEP = """
import os, sys
from longrnn.cli import run
from longrnn.training.optimiser import Updater
number, at, apply = int(sys.argv.pop(1)), int(sys.argv.pop(1)), Updater.apply

def apply_or_die(self, weights, totals, count, step):
    if step == at:
        os.kill(os.getpid(), number)
    return apply(self, weights, totals, count, step)

Updater.apply = apply_or_die
run()
"""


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
