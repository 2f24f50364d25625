"""The default settings of taggers and language models for text, each from a measured property of the training data.

Nothing here knows one data set from another. experiments/defaults.py tries these rules on twelve jobs of two sizes.
"""

import itertools
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from longrnn.config import Config
from longrnn.data.holdout import DEFAULT_MOST
from longrnn.errors import LongRNNError
from longrnn.formats.vectors import are_of_words
from longrnn.labels import scheme_named
from longrnn.raw.corpus import RawCorpus
from longrnn.raw.word_splitting import words_in
from longrnn.system.hashing import mix
from longrnn.tasks.base import Settings

_SAMPLE = 1 << 20
_SAMPLE_OF_WORDS = 1 << 18
_LONGEST_WORD = 40
"""A longer run of letters is a sequence, such as DNA."""
_LONGEST_NGRAM = 4
_MOST_NOVELTY = 0.35
"""N-grams help for as long as about two in three will have been seen before."""

_PLENTY = 5_000_000
"""With so many characters the LSTM learns spelling by itself and cannot memorise, so that speed counts for most."""
_FEW_SPANS = 20_000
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


def for_tagging(config: Config, given: Settings, data: RawCorpus) -> dict[str, Any]:
    """Choose the settings of a tagger of text."""
    measures = Measures.of(data)
    sentences = len(data.levels[1])
    settings = {
        "crf": _wants_crf(config, given, data, measures),
        "metric": "macro_f1" if sentences >= _MANY_SENTENCES else "f1",
    }
    if _reads_words(config, given, data):
        return settings | _for_words(config, given, measures)
    if measures.characters >= _PLENTY or config.own.network:  # which expects one id a position, unless it asks for more
        return settings | {"crf": False}
    if "ngrams" in scheme_named(data.scheme).defaults({}):  # a scheme that chooses the network itself, as for DNA
        return settings
    return settings | _for_characters(given, data, measures)


def for_language(config: Config, given: Settings, data: RawCorpus | None) -> dict[str, Any]:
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


def _reads_words(config: Config, given: Settings, data: RawCorpus) -> bool:
    """Characters can find any span, so words are the unit only where the tags or the vectors are a word's."""
    vectors = config.start.vectors
    has_word_vectors = bool(vectors and _are_for_words(Path(vectors), data))
    if "unit" not in given and not config.start.init_from:
        return scheme_named(data.scheme).plain_tags or has_word_vectors
    if config.data.unit != "word" and has_word_vectors and data.reading_version > 1:
        raise LongRNNError(
            f"--vectors {vectors} has vectors of words, and this run reads characters. Pass --unit word, or drop them."
        )
    return config.data.unit == "word"


def _are_for_words(vectors: Path, data: RawCorpus) -> bool:
    """Whether most of the text is in words of several characters, and the file's vectors are of such words."""
    text = "".join(data.read(0, min(data.positions, _SAMPLE_OF_WORDS)))
    edges = [edge for edge in data.words.read(0, len(text)).tolist() if edge[1] <= len(text)]
    if not edges:
        offsets = [*data.offsets.read(0, data.offsets.search(len(text))).tolist(), len(text)]
        text = " ".join(text[start:stop] for start, stop in itertools.pairwise(offsets))
        edges = list(words_in([text]))
    words = [text[start:end].lower() for start, end in edges]
    longer = [word for word in words if 1 < len(word) <= _LONGEST_WORD]
    return 2 * sum(map(len, longer)) > sum(map(len, words)) and are_of_words(vectors, set(longer))


def _for_words(config: Config, given: Settings, measures: Measures) -> dict[str, Any]:
    """Most words are rare, so their embeddings overfit with any amount of text."""
    settings = {"unit": "word", "embed_size": 64, "batch_size": 16}
    if config.batches.bptt != "full":
        settings["bptt"] = 64  # which is a few sentences
    return settings | _regularised(given, 0.5 if measures.spans < _FEW_SPANS else 0.4)


def _for_characters(given: Settings, data: RawCorpus, measures: Measures) -> dict[str, Any]:
    """A small network and small batches, since the number of updates limits a run of minutes.

    It drops more, the more of the text it could learn by heart: novel n-grams, or few spans. Phrases are known by
    their context, for which a second layer reads the words that the first has spelled. Long n-grams would let it
    learn the phrases themselves instead.
    """
    settings = {"hidden_size": 96, "batch_size": 16}
    if measures.has_phrases:
        layers = 1 if "hidden_size" in given else 2  # a size that the user has chosen is not doubled
        return settings | {"layers": layers, "ngrams": 2, "embed_size": 32} | _regularised(given, 0.3)
    ngrams = Ngrams.of(data)
    settings |= {"ngrams": ngrams.length, "embed_size": 64 if ngrams.length == 2 else 32}
    dropout = round(min(0.5, 0.2 + ngrams.novelty), 1)
    return settings | _regularised(given, max(dropout, 0.4) if measures.spans < _FEW_SPANS else dropout)


def _regularised(given: Settings, dropout: float) -> dict[str, Any]:
    """Let the dropout of recurrent weights follow that of the outputs, be that the default or the user's."""
    weight_dropout = round(0.6 * given.get("dropout", dropout), 2)
    return {"dropout": dropout, "weight_dropout": weight_dropout, "weight_decay": 0.1}


def _wants_crf(config: Config, given: Settings, data: RawCorpus, measures: Measures) -> bool:
    """A CRF keeps spans whole, so it helps wherever they are longer than a position, unless a setting rules it out."""
    needs_plain_loss = config.own.loss or config.model.label_smoothing or config.data.class_weights != "none"
    looks_only_back = not config.model.bidirectional  # and marginals would look ahead
    loads_into_pytorch = given.get("ngrams") == 1
    scheme = scheme_named(data.scheme)
    labels_each_position = scheme.by_row or scheme.plain_tags
    if needs_plain_loss or looks_only_back or loads_into_pytorch or labels_each_position or config.own.network:
        return False
    return measures.covered > measures.spans and len(data.labels) <= _MOST_LABELS_OF_A_CRF
