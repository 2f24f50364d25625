"""A sequence-to-sequence model in use: translations and their scores."""

import importlib.util
import logging
import numbers
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import overload

from longrnn.config import Reading
from longrnn.data.encoders.vocabulary import Vocabulary, symbols_of
from longrnn.document import Document
from longrnn.errors import LongRNNError, quote
from longrnn.files import output
from longrnn.files.folders import list_files
from longrnn.files.sources import Sources, holds_no
from longrnn.model import LoadOptions, Model, Scoring, listed
from longrnn.own_code import Scores
from longrnn.runtime.budget import with_retained
from longrnn.settings import Values
from longrnn.storage import model_folder
from longrnn.system.files import StrPath
from longrnn.text.formats.parallel_text import read_pairs, read_sources
from longrnn.text.seq2seq import pairs
from longrnn.text.seq2seq.buckets import PairReader
from longrnn.text.seq2seq.engine import PairEngine
from longrnn.text.seq2seq.network import PairNetwork
from longrnn.text.seq2seq.scores import compare
from longrnn.training.own_metrics import Pairs

BEAM = 4
MAX_BEAM = 1024
MAX_LENGTH = 16_384
"""Attention takes time with the square of the length."""

log = logging.getLogger(__name__)


class TranslationModel(Model):
    """A model that gives a whole target for each source."""

    _scoring = ("beam",)

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        assert isinstance(stored.encoder, Vocabulary) and isinstance(stored.scheme, Vocabulary)
        self._source_vocabulary = stored.encoder
        self._target_vocabulary = stored.scheme
        self._engine = PairEngine(self._network, self._devices, stored.growth or 1)

    @overload
    def translate(self, texts: str, *, beam: int = BEAM) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def translate(self, texts: Iterable[str], *, beam: int = BEAM) -> list[str]: ...

    def translate(self, texts: str | Iterable[str], *, beam: int = BEAM) -> str | list[str]:
        """Translate one text by beam search, or several into a list."""
        documents = map(Document, [texts] if isinstance(texts, str) else texts)
        found = list(self._translate(documents, beam, {}))
        return found[0] if isinstance(texts, str) else found

    def translate_files(
        self, inputs: Iterable[StrPath] | StrPath, out: StrPath | None = None, *, beam: int = BEAM, **reading: object
    ) -> None:
        """Translate each line of the input, on standard output or in `out`, which appears only when whole."""
        sources = listed(inputs)
        with self._output(out) as path:
            files = (file for source in sources for file in list_files(source))
            output.check_output(path, [*self.path.iterdir(), *files])
            lines = self._translate(sources, beam, reading)
            output.write_text(path, (re.sub("[\r\n]", " ", line) + "\n" for line in lines))

    def _translate(self, data: Sources, beam: int, reading: Values) -> Iterator[str]:
        _check(beam)
        return self._translations(self._reader(pairs.RawPairs(read_sources(data, Reading().over(reading)))), beam)

    def _read_gold(self, data: Sources, reading: Values) -> pairs.RawPairs:
        return pairs.RawPairs(read_pairs(data, Reading().over(reading)))

    def _evaluate(self, raw: pairs.RawPairs, scoring: Scoring, _: Pairs) -> Scores:
        """Score the likelihood of the targets, and the translations that a search of that width finds."""
        beam = BEAM if scoring.beam is None else scoring.beam
        _check(beam)
        if not raw.documents:
            raise holds_no("pairs")
        reader = self._reader(raw)
        budget, taken = self._room(self._engine.compiled)
        batching = self._engine.batching(reader, 0, budget.room(taken))
        with self._within(budget, taken + with_retained(batching.bytes)):
            scores = self._engine.likelihood(self._params, reader, batching)
        if not (chrf := importlib.util.find_spec("sacrebleu") is not None):
            log.warning("chrF is left out, since it needs sacrebleu: pip install sacrebleu")
        references = (self._target_vocabulary.respaced(pair.target) for pair in raw)
        compared = compare(self._translations(reader, beam), references, chrf=chrf)
        return {"documents": raw.documents, **scores, "chrf": None, **compared}

    def warm_up(self) -> None:
        """Refuse, since a search has a program for each length, count of texts and beam."""
        raise LongRNNError(
            f"The model in {self.path} is a translator, whose programs depend on the beam and on how many texts have "
            "each length, so they are no fixed set. To warm it up, translate some typical texts."
        )

    def _network_of(self, options: LoadOptions) -> PairNetwork:
        return PairNetwork.of_stored(self._stored, options.machine.kernel)

    def _reader(self, raw: pairs.RawPairs) -> PairReader:
        for pair in raw:
            sides = (
                symbols_of(pair.source, self._source_vocabulary.unit),
                symbols_of(pair.target, self._target_vocabulary.unit),
            )
            if (length := max(map(len, sides))) > MAX_LENGTH:
                raise LongRNNError(
                    f"{pair.place}: it has {length:,} positions, and the limit is {MAX_LENGTH:,}. "
                    "Put each sentence on a line of its own."
                )
        corpus = pairs.encode(raw, self._source_vocabulary, self._target_vocabulary)
        self._warn_of_unknown(corpus, "of the sources are unknown to the model. Check the encoding")
        return PairReader(corpus)

    def _translations(self, reader: PairReader, beam: int) -> Iterator[str]:
        budget, taken = self._room(self._engine.compiled)
        batching = self._engine.batching(reader, beam, budget.room(taken))
        with self._within(budget, taken + with_retained(batching.bytes)):
            yield from self._engine.translations(self._params, reader, batching, self._target_vocabulary)


def _check(beam: int) -> None:
    if not (isinstance(beam, numbers.Integral) and 1 <= beam <= MAX_BEAM):
        raise LongRNNError(f"--beam is {quote(beam)}. It must be a whole number from 1 to {MAX_BEAM:,}.")
