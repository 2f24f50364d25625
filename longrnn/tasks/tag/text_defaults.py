"""A tagger's default settings for text."""

from typing import Any

import numpy as np

from longrnn.config import Config
from longrnn.labels import scheme_named
from longrnn.raw.corpus import RawCorpus
from longrnn.tasks.base import Settings

_LARGE_ALPHABET = 1000
"""With so many characters, each is nearly a word, and pairs of them are the vocabulary."""


def for_text(config: Config, given: Settings, data: RawCorpus) -> dict[str, Any]:
    """Choose the settings."""
    if given.get("unit") == "word" or scheme_named(data.scheme).plain_tags:
        shape = {"unit": "word", "embed_size": 64, "batch_size": 16, "bptt": 64}
        return shape | {"dropout": 0.4, "weight_dropout": 0.2, "weight_decay": 0.1}
    return scheme_named(data.scheme).defaults(_for_alphabet(data))


def _for_alphabet(data: RawCorpus) -> dict[str, Any]:
    """The settings that the size of a text's alphabet calls for."""
    if len(np.unique(data.content.read(0, 1 << 20))) <= _LARGE_ALPHABET:
        return {}
    shape = {"hidden_size": 96, "ngrams": 2, "embed_size": 64, "batch_size": 16}
    return shape | {"dropout": 0.5, "weight_dropout": 0.3, "weight_decay": 0.1, "label_smoothing": 0.05}
