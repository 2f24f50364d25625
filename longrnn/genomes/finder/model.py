"""A gene finder in use. Each strand runs as a document, and the results of both are joined for their sequence."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import shutil
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from longrnn.config import Kernel
from longrnn.data.corpus import Corpus
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.data.read import read_inputs, read_labelled
from longrnn.document import Document
from longrnn.errors import LongRNNError
from longrnn.files.in_memory import Data, as_files
from longrnn.files.parts import FoundBatch, Tagged
from longrnn.files.sources import Sources
from longrnn.genomes.circles import circular_starts
from longrnn.genomes.features import Genes
from longrnn.genomes.finder import origin, scores, shadows, targets
from longrnn.genomes.finder.adaptation import Adaptation
from longrnn.genomes.finder.calibration import Calibration
from longrnn.genomes.finder.decoder import GeneDecoder, in_order_of_genes
from longrnn.genomes.finder.encoder import Bases, letter_counts, masked_share
from longrnn.genomes.finder.network import NETWORKS
from longrnn.genomes.finder.scheme import STRANDS, GeneScheme
from longrnn.genomes.finder.task import require_transcripts
from longrnn.genomes.settings import GeneFinderUse
from longrnn.model import LoadOptions, Scoring, load_model
from longrnn.nn.crf import crf_of
from longrnn.nn.heads import Head
from longrnn.own_code import Scores
from longrnn.runtime.engine import Engine, Group
from longrnn.runtime.network import Network
from longrnn.runtime.searcher import Searcher
from longrnn.settings import Values
from longrnn.storage import model_folder
from longrnn.system.column import Column, DerivedColumn
from longrnn.system.files import StrPath, replacing_folder, scratch_folder
from longrnn.tasks.tag.model import Decoded, Tagger
from longrnn.tasks.tag.results import ROWS_AT_ONCE
from longrnn.training.own_metrics import Pairs

_MASKING_RATIO = 4
_LITTLE_MASKING = 0.01
"""Masking is unlike training's if the two shares, each with this added, differ by more than that ratio."""

log = logging.getLogger(__name__)


class GeneFinder(Tagger):
    """A model that finds whole genes. Its outputs have the forward strand's columns, and then the reverse's."""

    _recomputes = True
    _scoring = ("window", "sequential")
    _document_noun = "strand"

    def __init__(self, path: Path, stored: model_folder.Stored, options: LoadOptions) -> None:
        self._options = options
        self._use = GeneFinderUse.within(options.inference)
        scheme = cast(GeneScheme, stored.scheme)
        if self._use.genetic_code:
            scheme = scheme.under(self._use.genetic_code)
        if self._use.site_bonus is not None:
            scheme = dataclasses.replace(scheme, site_bonus=self._use.site_bonus)
        super().__init__(path, dataclasses.replace(stored, scheme=scheme), options)
        self._calibration = Calibration.of_validation(stored.training)
        self.classes = [name + strand for strand in STRANDS for name in self._genes.classes]

    def adapt(self, inputs: Data, out: StrPath | None = None, **reading: object) -> "GeneFinder":
        """Give a copy that has learned from its own predictions for some sequences of another species.

        Any annotation is ignored. With `out`, which must not exist yet, the copy is stored as a model folder.
        """
        if out is not None and Path(out).exists():
            raise LongRNNError(f"{out} exists already. Name a new folder for the adapted model.")
        with as_files(inputs) as sources:
            adapted = self._adapted_to(read_inputs(sources, self._reading(reading)))
        if out is None:
            return adapted
        with replacing_folder(Path(out)) as folder:
            shutil.copytree(adapted.path, folder, dirs_exist_ok=True)
        return cast(GeneFinder, load_model(out, adapted._options))

    def _adapted_to(self, raw: RawCorpus) -> "GeneFinder":
        if self._bases.side:
            raise LongRNNError(f"The model in {self.path} reads features beside the bases, and cannot be adapted.")
        self._check(raw)
        options = self._options._replace(inference=self._options.inference.replace(adapt=False))
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(scratch_folder())
            adapted = load_model(Adaptation(self.path, options, self._stored, self._params).run(raw, folder), options)
            weakref.finalize(adapted, stack.pop_all().close)
        return cast(GeneFinder, adapted)

    def _suited_to(self, raw: RawCorpus) -> "GeneFinder":
        return self._adapted_to(raw) if self._use.adapt else self

    def _units_of(self, documents: Sequence[Document]) -> RawCorpus:
        if self._use.adapt:
            raise LongRNNError(
                "adapt=True is for tag_files and evaluate, which see a whole genome. For other calls, load the model "
                "without it, and take the copy that model.adapt(genome) gives."
            )
        return super()._units_of(documents)

    def _read_gold(self, data: Sources, reading: Values) -> RawCorpus:
        return read_labelled(data, self._reading(reading), Genes.scheme.name)

    def _evaluate(self, gold: RawCorpus, scoring: Scoring, pairs: Pairs) -> Scores:
        if gold.spans:
            require_transcripts(gold)
        if self._use.adapt:
            return self._adapted_to(gold)._evaluate(gold, scoring, pairs)
        self._check(gold)
        corpus, _ = targets.encode_labelled(gold, self._bases, self._genes)
        with self._groups(corpus, scoring.window, scoring.sequential) as groups:
            return scores.scores_of([scores.tally(groups, corpus, self._gene_decoder)], corpus, self._calibration)

    @property
    def _genes(self) -> GeneScheme:
        return cast(GeneScheme, self._stored.scheme)

    @property
    def _bases(self) -> Bases:
        return cast(Bases, self._stored.encoder)

    @functools.cached_property
    def _gene_decoder(self) -> GeneDecoder:
        return GeneDecoder(self._genes, self._kernel)

    def _network_class(self) -> type[Network]:
        return NETWORKS[self._genes.front]

    def _searcher(self) -> Searcher:
        return self._gene_decoder.searcher

    def _outputs_of(self, engine: Engine, corpus: Corpus, window: int | None, sequential: bool) -> Iterator[Column]:
        """The engine's rows for each sequence, with those of its two strands side by side."""
        strands = super()._outputs_of(engine, corpus, window, sequential)
        return map(_side_by_side, strands, strands)

    def _why_no_stream(self) -> str:
        return "finds genes, and reads the reverse strand from the sequence's end"

    def _head(self, stored: model_folder.Stored, kernel: Kernel) -> Head:
        return crf_of(self._genes.automata, kernel)

    def _encode(self, raw: RawCorpus, *, labelled: bool = False) -> Corpus:
        self._check(raw)
        return targets.encode(raw, self._bases, self._genes)

    def _check(self, raw: RawCorpus) -> None:
        """Refuse numbers, and warn of input that is no DNA or is masked otherwise than training's."""
        if raw.features:
            raise LongRNNError(
                f"{raw.place} and on: this is numbers, and the model finds genes. Give it DNA, such as a FASTA file."
            )
        strange = raw.positions - letter_counts(raw)[list(b"ACGTUNacgtun")].sum()
        if strange > raw.positions / 100:
            log.warning(f"{strange / raw.positions:.1%} of the positions {self._bases.spec.unknown_warning}.")
        if (trained := self._bases.masked_share) is not None and raw.positions:
            found = masked_share(raw)
            less, more = sorted((found + _LITTLE_MASKING, trained + _LITTLE_MASKING))
            if more > _MASKING_RATIO * less:
                log.warning(
                    f"{found:.1%} of the bases are soft-masked, and {trained:.1%} were in training, where the model "
                    "learned from that. Mask the input as the training genome was, or train without --keep-case."
                )

    def _span_batches(self, group: Group, corpus: Corpus) -> Generator[np.ndarray, None, None]:
        if len(exons := self._gene_decoder.exons(group, corpus)):
            yield exons

    def _tagged(self, raw: RawCorpus, ids: Iterable[object], groups: Decoded) -> Iterator[Tagged]:
        around_origins = self._around_origins(raw)
        start = 0
        for (forward, reverse, exons), id in zip(_sequences_with_exons(groups, self._genes), ids, strict=True):
            length = len(forward)
            if length and start in around_origins:
                exons = origin.with_origin(exons, around_origins.pop(start), length)
            exons["score"] = self._calibration(exons["score"])
            batches = [FoundBatch(exons, 0, self.labels)] if len(exons) else []
            content = functools.partial(_content, raw, start)
            yield Tagged(id, length, content, batches, functools.partial(_probabilities, forward, reverse))
            start += length

    def _around_origins(self, raw: RawCorpus) -> dict[int, np.ndarray]:
        """Find the exons around each circular sequence's origin, by the position at which the sequence begins."""
        declared = circular_starts(raw)
        if not (declared or self._use.circular):
            return {}
        circles = {start: stop for start, stop in raw.document_ranges() if start < stop}
        circles = {start: stop for start, stop in circles.items() if self._use.circular or start in declared}
        stretches = read_inputs((origin.stretch_around(raw, *each) for each in circles.items()), self._usual_reading)
        corpus = targets.encode(stretches, self._bases, self._genes)
        with contextlib.closing(self._found(corpus, None, False)) as groups:
            found = _sequences_with_exons(groups, self._genes)
            return {start: exons for start, (*_, exons) in zip(circles, found, strict=True)}


def _sequences_with_exons(groups: Decoded, scheme: GeneScheme) -> Iterator[tuple[Column, Column, np.ndarray]]:
    """The outputs of each sequence's two strands, and the exons of both as they lie on the sequence."""
    strands = _strands_with_exons(groups)
    for (forward, plus), (reverse, minus) in zip(strands, strands, strict=True):
        minus["start"], minus["end"] = len(forward) - minus["end"], len(forward) - minus["start"]
        minus["label"] = 1
        minus["group"] += plus["group"].max(initial=0)
        exons = np.concatenate([plus, minus])
        yield forward, reverse, in_order_of_genes(shadows.without_shadows(exons) if scheme.drops_shadows else exons)


def _strands_with_exons(groups: Decoded) -> Iterator[tuple[Column, np.ndarray]]:
    """Each strand's outputs with its exons, whose offsets count from its 5' end."""
    for group, batches in groups:
        exons = np.concatenate([np.empty(0, SCORED_SPAN), *batches])
        exons["start"] -= group.start
        exons["end"] -= group.start
        stops = np.cumsum(group.lengths)
        cuts = stops.searchsorted(exons["start"], "right").searchsorted(np.arange(1, len(stops)))
        for (start, stop), own in zip(itertools.pairwise([0, *stops.tolist()]), np.split(exons, cuts), strict=True):
            own["start"] -= start
            own["end"] -= start
            yield group.outputs.between(start, stop), own


def _side_by_side(forward: Column, reverse: Column) -> Column:
    def rows(start: int, stop: int) -> np.ndarray:
        mirrored = reverse.read(len(reverse) - stop, len(reverse) - start)[::-1]
        return np.concatenate([forward.read(start, stop), mirrored], axis=1)

    return DerivedColumn(np.float32, (2 * forward.shape[0],), len(forward), rows)


def _content(raw: RawCorpus, first: int, start: int, stop: int) -> Iterator[Any]:
    return raw.read(first + start, first + stop)


def _probabilities(forward: Column, reverse: Column) -> Iterator[np.ndarray]:
    return map(np.exp, _side_by_side(forward, reverse).chunks(size=ROWS_AT_ONCE))
