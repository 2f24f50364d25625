"""The tasks, cells and tuned back ends that there are. A new one is a file of its own, and a line here.

They are named by reference and imported on first use, so that checking a setting or showing help loads none of them.
"""

import importlib
from typing import Any

TASKS = {
    "tag": "longrnn.tasks.tag.task:Tagging",
    "lm": "longrnn.tasks.lm.task:LanguageModelling",
    "seq2seq": "longrnn.tasks.seq2seq.task:Translation",
    "regress": "longrnn.tasks.regress.task:Regression",
    "genes": "longrnn.tasks.genes.task:GeneFinding",
}
"""Subclasses of `Task`."""

CELLS = {
    "lstm": "longrnn.nn.cells:LSTMCell",
    "gru": "longrnn.nn.gru:GRUCell",
    "layernorm-lstm": "longrnn.nn.layernorm:LayerNormLSTMCell",
}
"""Subclasses of `WindowCell`."""

KERNELS = {
    "native": "longrnn.kernels.native:find",
    "cuda": "longrnn.kernels.verdict:find",
}
"""Functions from a `Request` to a `Backend`, or to None if this machine's devices are not of its kind."""


def load(reference: str) -> Any:
    """Import what `module:name` refers to."""
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)
