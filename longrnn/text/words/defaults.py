"""When a tagger reads words, and the default settings that it then has."""

import itertools
from pathlib import Path

from longrnn.config import Config
from longrnn.data.labels import scheme_named
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError
from longrnn.files.vectors import are_of_words
from longrnn.settings import Values
from longrnn.tasks.text_defaults import FEW_SPANS, Measures, for_any_unit, regularised
from longrnn.text.words.splitting import words_in

_SAMPLE_OF_WORDS = 1 << 18
_LONGEST_WORD = 40
"""A longer run of letters is a sequence, such as DNA."""


def reads_words(config: Config, given: Values, data: RawCorpus) -> bool:
    """Characters can find any span, so words are the unit only where the tags, vectors or features are a word's."""
    vectors = config.start.vectors
    has_word_vectors = bool(vectors and _are_for_words(Path(vectors), data))
    if "unit" not in given and not config.start.init_from:
        has_word_features = bool(data.side and len(data.side.rows) < data.positions)
        return scheme_named(data.scheme).plain_tags or has_word_vectors or has_word_features
    if config.data.unit != "word" and has_word_vectors:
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


def for_words(config: Config, given: Values, data: RawCorpus) -> Values:
    """Choose the settings. Most words are rare, so their embeddings overfit with any amount of text."""
    measures = Measures.of(data)
    settings = for_any_unit(config, given, data, measures) | {"unit": "word", "embed_size": 64, "batch_size": 16}
    if config.batches.bptt != "full":
        settings["bptt"] = 64  # which is a few sentences
    return settings | regularised(given, 0.5 if measures.spans < FEW_SPANS else 0.4)
