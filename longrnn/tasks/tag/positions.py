"""What a tagger's positions are: characters, or whatever a wing puts in their place."""

from collections.abc import Iterator, Sequence

from longrnn import registry
from longrnn.config import Config, Reading
from longrnn.data.corpus import Corpus
from longrnn.data.encoders.base import Encoder
from longrnn.data.labels import scheme_named
from longrnn.data.labels.codec import Codec
from longrnn.data.labels.track import Track
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError
from longrnn.files.parts import Tagged
from longrnn.settings import Values
from longrnn.tasks.tag.worst_errors import Worst, WorstErrors
from longrnn.tasks.text_defaults import for_characters


class Positions:
    """A document's characters as they are. A subclass reads words or rows, and is named in its wing's `positions`."""

    def __init__(self, encoder: Encoder | None = None) -> None:
        self.encoder = encoder
        """That of the model which is used or started from, if there is one."""

    def defaults(self, config: Config, given: Values, data: RawCorpus) -> Values | None:
        """Choose a tagger's settings for this data, or give None if it is to have other positions."""
        return None if data.features else scheme_named(data.scheme).defaults or for_characters(config, given, data)

    def for_validation(self, reading: Reading, train: RawCorpus) -> Reading:
        """Say how the validation data is read, given the training data."""
        return reading

    def of(self, raw: RawCorpus) -> RawCorpus:
        """Give a corpus that is to be tagged these positions."""
        return raw

    def labelled(self, raw: RawCorpus, part: str, *, for_scoring: bool = False) -> RawCorpus:
        """Give labelled data these positions, or refuse it. `part` names it in messages."""
        if (scheme := scheme_named(raw.scheme)).plain_tags and not for_scoring:
            raise LongRNNError(
                f"{raw.place} and on: this has {scheme.noun}, which needs --unit word. "
                "Drop --unit, and any --init-from of a model of characters."
            )
        return raw

    def codec(self, config: Config, data: RawCorpus, known: Sequence[str]) -> Codec | None:
        """Give the classes for labels that call for others than their scheme's. `known` has an earlier model's."""
        return None

    def restored(self, documents: Iterator[Tagged], corpus: RawCorpus) -> Iterator[Tagged]:
        """Give the tagged documents of a corpus that `of` made their own content and offsets again."""
        return documents

    def worst(self, corpus: Corpus, track: Track) -> Worst:
        """Make what notes the worst excerpts of one track."""
        assert self.encoder
        symbols = [key if isinstance(key, str) else "\N{REPLACEMENT CHARACTER}" for key in self.encoder.spec.keys]
        return WorstErrors(corpus, track, lambda inputs: "".join(symbols[id] for id in inputs[:, 0].tolist()))


def positions_named(unit: str, *, numbers: bool, encoder: Encoder | None = None) -> Positions:
    """Give the positions of a tagger of numbers, or of text in this `unit`."""
    return registry.load(registry.merged(lambda wing: wing.positions)["row" if numbers else unit])(encoder)


def positions_of(encoder: Encoder) -> Positions:
    """Give the positions that an encoder reads."""
    return positions_named(encoder.spec.unit, numbers=bool(encoder.spec.feature_names), encoder=encoder)


def defaults_for(config: Config, given: Values, data: RawCorpus) -> Values:
    """Give the default settings of the first positions that suit the data."""
    kinds = (registry.load(each) for wing in registry.wings() for each in wing.positions.values())
    for kind in kinds:
        if (settings := kind().defaults(config, given, data)) is not None:
            return settings
    raise LongRNNError(f"{data.place} and on: this is {data.kind}, which no tagger reads.")
