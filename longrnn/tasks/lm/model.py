"""A language model in use: scores over every position, and samples."""

import math
import numbers
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

from longrnn.config import Optimiser, Reading
from longrnn.data.corpus import Corpus
from longrnn.data.encoders.vocabulary import EDGE, RESERVED, Vocabulary
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.read import read_inputs
from longrnn.data.texts import read_documents
from longrnn.data.windows import Window
from longrnn.document import Document
from longrnn.errors import LongRNNError, quote
from longrnn.files.sources import Sources
from longrnn.model import LoadOptions, Scoring
from longrnn.own_code import Scores
from longrnn.runtime.engine import Engine
from longrnn.runtime.likelihood import likelihood_of
from longrnn.runtime.structure import Params
from longrnn.settings import Values
from longrnn.stitch.seam import Seam
from longrnn.storage import model_folder
from longrnn.tasks.lm import language
from longrnn.tasks.windowed import ClassModel
from longrnn.training.own_metrics import Pairs

_PROMPT_WINDOW = 256


class LanguageModel(ClassModel):
    """A model that scores texts and samples them."""

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        super().__init__(path, stored, options)
        assert isinstance(stored.encoder, Vocabulary)
        self._vocabulary = stored.encoder
        self._reading = Reading(encoding="bytes" if self._vocabulary.unit == "byte" else None)
        self._scorer = Engine(self._network, self._devices, "likelihoods")
        self._advance = self._devices.platform.jit(self._advanced)

    def _read_gold(self, data: Sources, reading: Values) -> RawCorpus:
        return read_inputs(data, self._reading.over(reading))

    def _evaluate(self, gold: RawCorpus, scoring: Scoring, pairs: Pairs) -> Scores:
        corpus = self._encoded(gold)
        if not corpus.positions:
            raise LongRNNError(f"The data holds no {self._vocabulary.unit} to score. Give some text.")
        groups = self._run(self._scorer, language.with_targets_as_inputs(corpus), scoring.window, scoring.sequential)
        scores = likelihood_of(group.outputs for group in groups)
        return {"documents": corpus.documents, **scores, "unknown_positions": corpus.unknown}

    def warm_up(self) -> None:
        """Also compile the two programs that sample."""
        super().warm_up()
        self.generate(length=1, temperature=0)

    def generate(self, prompt: str | Path = "", *, length: int = 500, temperature: float = 1.0, seed: int = 0) -> str:
        """Sample `length` positions from a language model, after `prompt`: a text, or the `Path` of a file.

        A `temperature` of 0 always takes the most probable symbol.
        """
        return "".join(self.iter_generate(prompt, length=length, temperature=temperature, seed=seed))

    def iter_generate(
        self, prompt: str | Path = "", *, length: int = 500, temperature: float = 1.0, seed: int = 0
    ) -> Iterator[str]:
        """Yield the sample that `generate` gives, piece by piece as it is made."""
        if not (isinstance(length, numbers.Integral) and length >= 0):
            raise LongRNNError(f"--length is {quote(length)}. It must be a whole number, and at least 0.")
        if not (isinstance(temperature, numbers.Real) and 0 <= temperature < math.inf):
            raise LongRNNError(f"--temperature is {quote(temperature)}. It must be a finite number, and at least 0.")
        rng = np.random.default_rng(Optimiser(seed=seed).seed)
        source = prompt if isinstance(prompt, Path) else Document(prompt)
        corpus = self._encoded(read_inputs(source, self._reading.replace(format="text")), and_next=True)
        if corpus.documents != 1:
            raise LongRNNError(f"The prompt is {corpus.documents} documents. Give one text or one file.")
        recent = corpus.inputs.read(max(0, corpus.positions - self._vocabulary.order))[:, 0].tolist()
        after_word = recent[-1] != EDGE and self._vocabulary.symbols[recent[-1]] != "\n"
        return self._vocabulary.spell(self._sample(corpus, recent, length, temperature, rng), after_word=after_word)

    def _sample(
        self, prompt: Corpus, recent: list[int], length: int, temperature: float, rng: np.random.Generator
    ) -> Iterator[int]:
        # Padding goes before the prompt, so that the last window's carries are those of the prompt's end.
        seam = self._network.blank_seam(1)
        for start in range(-(-prompt.positions % _PROMPT_WINDOW), prompt.positions, _PROMPT_WINDOW):
            ids = np.pad(prompt.inputs.read(max(0, start), start + _PROMPT_WINDOW), [(max(0, -start), 0), (0, 0)])
            starts = np.arange(start, start + _PROMPT_WINDOW) <= 0
            row, seam = self._advance(self._params, jax.block_until_ready(seam), ids.astype(np.int32), starts)
        for _ in range(length):
            scores = np.asarray(row)[RESERVED:]
            yield (id := RESERVED + int(np.argmax(scores + temperature * rng.gumbel(size=len(scores)))))
            recent = [*recent, id][-self._vocabulary.order :]
            row, seam = self._advance(self._params, seam, self._vocabulary.encode_last(recent), np.zeros(1, bool))

    def _advanced(self, params: Params, seam: Seam, ids: jax.Array, starts: jax.Array) -> tuple[jax.Array, Seam]:
        ends = np.zeros((len(ids), 1), bool)
        scores, _, leaving = self._network.run(params, seam, Window(ids[:, None], starts[:, None], ends))
        return self._network.outputs(scores._replace(states=scores.states[-1:]))[0, 0], leaving

    def _corpus_of(self, documents: Sequence[Document]) -> Corpus:
        return self._encoded(read_documents(documents, self._reading))

    def _encoded(self, raw: RawCorpus, *, and_next: bool = False) -> Corpus:
        corpus = language.encode(language.require_text(raw), self._vocabulary, and_next=and_next)
        self._warn_of_unknown(corpus, "are outside the vocabulary, and count as one symbol. Check the encoding")
        return corpus
