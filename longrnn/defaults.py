"""The defaults that depend on the kind of data. docs/results.md has the comparisons behind them."""

from typing import Any

import numpy as np

from longrnn.data.spool import Spool

_LARGE_ALPHABET = 1000
"""With so many characters, each is nearly a word, and pairs of them are the vocabulary."""


def defaults_for(data: Spool) -> dict[str, Any]:
    if data.features:
        return {"hidden_size": 32, "metric": "loss"}
    if data.scheme == "genes":
        return {"hidden_size": 64, "ngrams": 3, "embed_size": 16, "dropout": 0.0, "metric": "accuracy"}
    if len(np.unique(data.content.read(0, 1 << 20))) > _LARGE_ALPHABET:
        return {"ngrams": 2, "embed_size": 64, "dropout": 0.5}
    if data.scheme == "tokens":
        return {"ngrams": 3, "dropout": 0.3, "metric": "macro_f1"}
    return {}
