"""The default settings for a label a document, each from a measured property of the training data."""

from collections import Counter
from typing import Any

import numpy as np

from longrnn import registry
from longrnn.config import USUAL_POOLING, Config
from longrnn.data.encoders.forms import WORD, form_of
from longrnn.data.raw.corpus import RawCorpus
from longrnn.settings import Values
from longrnn.tasks.classify.reading import Labelled
from longrnn.tasks.sound_defaults import for_sound
from longrnn.tasks.text_defaults import Measures, Ngrams

_SAMPLE = 1 << 20
_MOST_NOVELTY = 0.25
"""Words are the unit while about three in four will have been seen before."""
_LONG = 1000
"""Documents of so many positions are more than gates of the usual kind can span."""
_STEPS_OF_A_RECORDING = 256
_LONGEST_STRIDE = 64
_POSITIONS_OF_AN_UPDATE = 1 << 17
_LEAST_DOCUMENTS = 8
_MOST_DOCUMENTS = 32
_UNCUT = 1 << 40


def for_documents(config: Config, given: Values, data: Labelled | None) -> dict[str, Any]:
    """Choose the settings. A label may depend on any position, so by default the gradient is whole."""
    settings: dict[str, Any] = {"pooling": USUAL_POOLING, "bptt": "full"}
    if isinstance(given.get("bptt"), int):
        settings["piece_length"] = _UNCUT
    if data is None:
        return settings
    raw = data.inputs
    typical, long = np.quantile(data.lengths, [0.5, 0.95]).clip(1).tolist()
    is_chosen = "unit" in given or config.start.init_from or raw.features
    if config.data.unit == "word" if is_chosen else _suits_words(config, raw):
        words = len(WORD.findall(_sample(raw))) / max(1, min(raw.positions, _SAMPLE))
        typical *= words
        long *= words
        settings |= _for_words(config)
    elif raw.features:
        sound = for_sound(config, given, raw)
        typical /= sound["stride"] if sound else 1
        settings |= sound or _for_numbers(config, typical)
    else:
        settings |= _for_characters(config, raw, typical)
    if long >= _LONG and "forget_bias" not in given:
        settings["time_scale"] = int(long)
    if (settings | dict(given)).get("cell") in registry.LINEAR_CELLS:
        settings["time_scale"] = max(2, int(long))
    documents = min(_MOST_DOCUMENTS, _POSITIONS_OF_AN_UPDATE // max(1, int(typical)), raw.documents // 16)
    return settings | {"batch_size": max(_LEAST_DOCUMENTS, documents)}


def _sample(raw: RawCorpus) -> str:
    """The first documents, with a blank between them."""
    pieces = []
    for start, stop in raw.document_ranges():
        if start >= _SAMPLE:
            break
        pieces.append("".join(raw.read(start, min(stop, _SAMPLE))))
    return " ".join(pieces)


def _suits_words(config: Config, raw: RawCorpus) -> bool:
    """Whether the features or the vectors are a word's, or else whether the text has words that recur."""
    if raw.side:
        return len(raw.side.rows) < raw.positions
    if config.start.vectors:
        return True
    if not Measures.of(raw).is_spaced:
        return False
    counts = Counter(map(form_of, WORD.findall(_sample(raw))))
    return sum(count == 1 for count in counts.values()) <= _MOST_NOVELTY * counts.total()


def _for_words(config: Config) -> dict[str, Any]:
    """Most of the weights are embeddings of words and pairs, which could learn any training data by heart."""
    ngrams = 1 if config.own.network else 2
    return {"unit": "word", "ngrams": ngrams, "embed_size": 32, "hidden_size": 64, "dropout": 0.5, "weight_decay": 0.1}


def _for_characters(config: Config, raw: RawCorpus, typical: float) -> dict[str, Any]:
    if config.own.network:
        return {}
    if typical >= _LONG:
        return {"hidden_size": 32, "dropout": 0.0}
    return {"hidden_size": 64, "ngrams": Ngrams.of(raw).length, "dropout": 0.3, "weight_decay": 0.1}


def _for_numbers(config: Config, typical: float) -> dict[str, Any]:
    """A label may well follow a feature's level, or one spike, so there is no jitter and no clipping."""
    settings = {"hidden_size": 64, "jitter": 0.0, "clip": False}
    if config.own.network:
        return settings
    return settings | {"stride": int(np.clip(typical // _STEPS_OF_A_RECORDING, 1, _LONGEST_STRIDE))}
