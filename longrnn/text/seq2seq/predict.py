"""A sequence-to-sequence model in use: translations and their scores."""

import importlib.util
import logging
import numbers
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from longrnn.config import Reading
from longrnn.data.encoders.vocabulary import Vocabulary, symbols_of
from longrnn.errors import LongRNNError, quote
from longrnn.files import output
from longrnn.files.folders import list_files
from longrnn.files.sources import Sources, holds_no
from longrnn.runtime.budget import with_retained
from longrnn.runtime.predictor import BEAM, LoadOptions, Translating
from longrnn.storage import model_folder
from longrnn.text.formats.parallel_text import read_pairs, read_sources
from longrnn.text.seq2seq import pairs
from longrnn.text.seq2seq.buckets import PairReader
from longrnn.text.seq2seq.engine import PairEngine
from longrnn.text.seq2seq.network import PairNetwork
from longrnn.text.seq2seq.scores import compare

MAX_BEAM = 1024
MAX_LENGTH = 16_384
"""Attention takes time with the square of the length."""

log = logging.getLogger(__name__)


class TranslationPredictor(Translating):
    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        assert isinstance(stored.encoder, Vocabulary) and isinstance(stored.scheme, Vocabulary)
        self._source = stored.encoder
        self._target = stored.scheme
        self._engine = PairEngine(self.network, self._devices, stored.growth or 1)

    def translate(self, data: Sources, beam: int, reading: dict[str, Any]) -> Iterator[str]:
        _check(beam)
        return self._translations(self._reader(pairs.RawPairs(read_sources(data, Reading().over(reading)))), beam)

    def translate_files(self, inputs: list[Any], out: Path | None, beam: int, reading: dict[str, Any]) -> None:
        output.check_output(out, [*self.path.iterdir(), *(file for source in inputs for file in list_files(source))])
        output.write_text(out, (re.sub("[\r\n]", " ", line) + "\n" for line in self.translate(inputs, beam, reading)))

    def evaluate(self, data: Sources, reading: dict[str, Any], window: int | None, sequential: bool) -> dict[str, Any]:
        """Score the model on pairs, with the usual beam. Pairs are read whole, so there are no windows."""
        return self.evaluate_with_beam(data, reading, BEAM)

    def evaluate_with_beam(self, data: Sources, reading: dict[str, Any], beam: int) -> dict[str, Any]:
        """Score the likelihood of the targets, and the translations that a search of that width finds."""
        _check(beam)
        raw = pairs.RawPairs(read_pairs(data, Reading().over(reading)))
        if not raw.documents:
            raise holds_no("pairs")
        reader = self._reader(raw)
        budget, taken = self._room(self._engine.compiled)
        batching = self._engine.batching(reader, 0, budget.room(taken))
        with self._within(budget, taken + with_retained(batching.bytes)):
            scores = self._engine.likelihood(self._params, reader, batching)
        if not (chrf := importlib.util.find_spec("sacrebleu") is not None):
            log.warning("chrF is left out, since it needs sacrebleu: pip install sacrebleu")
        references = (self._target.respaced(pair.target) for pair in raw)
        compared = compare(self._translations(reader, beam), references, chrf=chrf)
        return {"documents": raw.documents, **scores, "chrf": None, **compared}

    def warm_up(self) -> None:
        """Refuse, since a search has a program for each length, count of texts and beam."""
        raise LongRNNError(
            f"The model in {self.path} is a translator, whose programs depend on the beam and on how many texts have "
            "each length, so they are no fixed set. To warm it up, translate some typical texts."
        )

    def _network_of(self, stored: model_folder.Stored, options: LoadOptions) -> PairNetwork:
        return PairNetwork.of_stored(stored, options.machine.kernel)

    def _reader(self, raw: pairs.RawPairs) -> PairReader:
        for pair in raw:
            sides = symbols_of(pair.source, self._source.unit), symbols_of(pair.target, self._target.unit)
            if (length := max(map(len, sides))) > MAX_LENGTH:
                raise LongRNNError(
                    f"{pair.place}: it has {length:,} positions, and the limit is {MAX_LENGTH:,}. "
                    "Put each sentence on a line of its own."
                )
        corpus = pairs.encode(raw, self._source, self._target)
        self._warn_of_unknown(corpus, "of the sources are unknown to the model. Check the encoding")
        return PairReader(corpus)

    def _translations(self, reader: PairReader, beam: int) -> Iterator[str]:
        budget, taken = self._room(self._engine.compiled)
        batching = self._engine.batching(reader, beam, budget.room(taken))
        with self._within(budget, taken + with_retained(batching.bytes)):
            yield from self._engine.translations(self._params, reader, batching, self._target)


def _check(beam: int) -> None:
    if not (isinstance(beam, numbers.Integral) and 1 <= beam <= MAX_BEAM):
        raise LongRNNError(f"--beam is {quote(beam)}. It must be a whole number from 1 to {MAX_BEAM:,}.")
