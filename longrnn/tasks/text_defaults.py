"""The default settings of taggers and language models for text, each from a measured property of the training data.

Nothing here knows one data set from another. experiments/text/defaults.py tries them on twelve jobs of two sizes.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from longrnn.config import Config
from longrnn.data.holdout import DEFAULT_MOST
from longrnn.data.labels import scheme_named
from longrnn.data.raw.corpus import RawCorpus
from longrnn.settings import Values
from longrnn.system.hashing import mix

_SAMPLE = 1 << 20
_LONGEST_NGRAM = 4
_MOST_NOVELTY = 0.35
"""N-grams help for as long as about two in three will have been seen before."""

_PLENTY = 5_000_000
"""With so many characters the LSTM learns spelling by itself and cannot memorise, so that speed counts for most."""
FEW_SPANS = 20_000
"""With fewer, a network can learn each span by heart, however much text lies between them."""
_MANY_SENTENCES = 5000
"""With fewer, the sentences' own F1 on a tenth of them is mostly noise."""
_MOST_LABELS_OF_A_CRF = 32
"""On an accelerator, its work grows with the cube of this."""
_LEAST_BLANKS = 0.02
"""A script that parts its words by spaces has five times this share of them."""
_SHORTEST_PHRASE = 3

_SHORT_TEXT = 300_000
_LEAST_HELD_OUT = 10_000


class Measures(NamedTuple):
    """What the defaults follow. Shares are measured on the first million characters."""

    characters: int
    spans: int
    covered: int
    """The characters in those spans."""
    blanks: float

    @classmethod
    def of(cls, data: RawCorpus) -> Self:
        """Measure a text."""
        codes = data.content.read(0, _SAMPLE)
        blanks = np.count_nonzero(codes == ord(" ")) / max(1, len(codes))
        covered = int(data.label_counts()[1].sum())
        return cls(data.positions, data.spans, covered, float(blanks))

    @property
    def is_spaced(self) -> bool:
        """Whether spaces part the words."""
        return self.blanks >= _LEAST_BLANKS

    @property
    def has_phrases(self) -> bool:
        """Whether the spans pick words or phrases out of spaced text, as names do, and do not divide all of it."""
        return self.is_spaced and _SHORTEST_PHRASE * self.spans <= self.covered < self.characters / 2


class Ngrams(NamedTuple):
    """The longest n-grams that mostly recur in the first million characters. Counting them is slow."""

    length: int
    """At least 2."""
    novelty: float
    """The share of them that occur once. By Good and Turing, about as many will be new in other text."""

    @classmethod
    def of(cls, data: RawCorpus) -> Self:
        """Count a text's n-grams."""
        codes = data.content.read(0, _SAMPLE)
        hashes = mix(codes)
        novelty = {}
        for length in range(2, _LONGEST_NGRAM + 1):
            hashes = mix(hashes[:-1], codes[length - 1 :])
            novelty[length] = np.count_nonzero(np.unique(hashes, return_counts=True)[1] == 1) / max(1, len(codes))
        longest = max((length for length, share in novelty.items() if share <= _MOST_NOVELTY), default=2)
        return cls(longest, float(novelty[longest]))


def for_any_unit(config: Config, given: Values, data: RawCorpus, measures: Measures) -> dict[str, Any]:
    """Choose the settings that a tagger of text has whatever its positions are."""
    sentences = len(data.levels[1])
    return {
        "crf": _wants_crf(config, given, data, measures),
        "metric": "macro_f1" if sentences >= _MANY_SENTENCES else "f1",
    }


def for_characters(config: Config, given: Values, data: RawCorpus) -> dict[str, Any]:
    """Choose the settings of a tagger of characters."""
    measures = Measures.of(data)
    settings = for_any_unit(config, given, data, measures)
    if measures.characters >= _PLENTY or config.own.network:  # which expects one id a position, unless it asks for more
        return settings | {"crf": False}
    return settings | _small_network(given, data, measures)


def for_language(config: Config, given: Values, data: RawCorpus | None) -> dict[str, Any]:
    """Choose the settings of a language model. Before its text is read, `data` is None."""
    by_word = config.data.unit == "word"
    settings: dict[str, Any]
    if by_word:
        settings = {"hidden_size": 256, "embed_size": 128, "tie_embeddings": True}
        settings |= {"dropout": 0.3, "weight_dropout": 0.3, "lr": 0.007, "weight_decay": 0.2}
    else:
        # The next character depends most on the last few, which cells that start out forgetful learn far sooner.
        settings = {"embed_size": 64, "forget_bias": -2.0, "weight_decay": 0.15}
        settings |= _language_model_size(data.positions if data else _PLENTY)
    if config.batches.bptt != "full":
        bptt = given.get("bptt") or (32 if by_word else 64)
        settings |= {"bptt": bptt, "piece_length": 32 * bptt}
    return settings


def held_out_of_language(characters: int) -> float:
    """Give the share of a language model's text that is held out.

    Every position is scored, so a little text gives a steady loss. And it is the end of a document that is held out,
    which is the part most like what the model will be asked to continue.
    """
    held = min(max(characters / 100, _LEAST_HELD_OUT), characters / 10, DEFAULT_MOST)
    return held / max(1, characters)


def _language_model_size(characters: int) -> dict[str, Any]:
    """About a weight for every three characters, within bounds. A short text is read often, and needs dropout."""
    if characters < _SHORT_TEXT:
        return {"hidden_size": 192, "dropout": 0.3, "weight_dropout": 0.4, "batch_size": 16}
    if characters < _PLENTY:
        return {"hidden_size": 256, "dropout": 0.05, "weight_dropout": 0.1, "lr": 0.012}
    return {"hidden_size": 384, "dropout": 0.05, "weight_dropout": 0.1}


def _small_network(given: Values, data: RawCorpus, measures: Measures) -> dict[str, Any]:
    """A small network and small batches, since the number of updates limits a run of minutes.

    It drops more, the more of the text it could learn by heart: novel n-grams, or few spans. Phrases are known by
    their context, for which a second layer reads the words that the first has spelled. Long n-grams would let it
    learn the phrases themselves instead.
    """
    settings = {"hidden_size": 96, "batch_size": 16}
    if measures.has_phrases:
        layers = 1 if "hidden_size" in given else 2  # a size that the user has chosen is not doubled
        return settings | {"layers": layers, "ngrams": 2, "embed_size": 32} | regularised(given, 0.3)
    ngrams = Ngrams.of(data)
    settings |= {"ngrams": ngrams.length, "embed_size": 64 if ngrams.length == 2 else 32}
    dropout = round(min(0.5, 0.2 + ngrams.novelty), 1)
    return settings | regularised(given, max(dropout, 0.4) if measures.spans < FEW_SPANS else dropout)


def regularised(given: Values, dropout: float) -> dict[str, Any]:
    """Let the dropout of recurrent weights follow that of the outputs, be that the default or the user's."""
    weight_dropout = round(0.6 * given.get("dropout", dropout), 2)
    return {"dropout": dropout, "weight_dropout": weight_dropout, "weight_decay": 0.1}


def _wants_crf(config: Config, given: Values, data: RawCorpus, measures: Measures) -> bool:
    """A CRF keeps spans whole, so it helps wherever they are longer than a position, unless a setting rules it out."""
    needs_plain_loss = config.own.loss or config.model.label_smoothing or config.data.class_weights != "none"
    looks_only_back = not config.model.bidirectional  # and marginals would look ahead
    loads_into_pytorch = given.get("ngrams") == 1
    scheme = scheme_named(data.scheme)
    labels_each_position = scheme.by_row or scheme.plain_tags
    if needs_plain_loss or looks_only_back or loads_into_pytorch or labels_each_position or config.own.network:
        return False
    return measures.covered > measures.spans and len(data.labels) <= _MOST_LABELS_OF_A_CRF
