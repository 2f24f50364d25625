"""Adapting a gene finder to a genome that has no annotation, by training it on its own predictions there.

Each round counts the hexamers of the genes found so far, and goes on training the first model on those genes. They are
found with a generous bonus, since a gene that is missed would be learned as no gene.
"""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import longrnn
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.warnings import unwarned
from longrnn.document import Document, Span
from longrnn.model import LoadOptions, Model, load_model
from longrnn.system.stages import stage

_ROUNDS = 4
_TRAINING: dict[str, Any] = {"steps": 100, "lr": 0.003, "dropout": 0.1}
_BONUS = 1.5
_MOST_BASES = 12_000_000
"""A bacterium's whole genome, and more than the updates of a round read."""
_LONGEST_PIECE = 1_000_000
_FEWEST_GENES = 50
_MOST_COVERED = 0.3

log = logging.getLogger(__name__)


def adapt(model: Path, options: LoadOptions, raw: RawCorpus, code: int, folder: Path) -> Path:
    """Train from the `model` on some sequences, in runs under `folder`, and give the folder of the adapted model.

    Where it finds too few genes to learn from, that is `model` itself.
    """
    pieces = list(_pieces(raw))
    generous = options._replace(inference=options.inference.replace(site_bonus=_BONUS, adapt=False, circular=False))
    machine = options.machine
    latest = model
    for number in range(1, _ROUNDS + 1):
        stage(f"adapting, round {number} of {_ROUNDS}")
        documents = _with_genes(load_model(latest, generous), pieces)
        genes = sum(len({span.gene for span in document.spans or ()}) for document in documents)
        if genes < _FEWEST_GENES:
            outcome = "was not adapted" if number == 1 else f"was adapted in only {number - 1} of {_ROUNDS} rounds"
            log.warning(f"The model {outcome}, since it finds {genes} genes, and that takes {_FEWEST_GENES}.")
            return latest
        with unwarned():
            latest = longrnn.train(
                documents,
                folder / str(number),
                init_from=model,
                genetic_code=code,
                valid_fraction=0,
                network=options.network,
                memory=machine.memory,
                kernel=machine.kernel,
                devices=machine.devices,
                quiet=True,
                **_TRAINING,
            ).path
    return latest


def _pieces(raw: RawCorpus) -> Iterator[str]:
    """Cut the sequences into pieces, and take them evenly from all over a large genome."""
    share = min(1, _MOST_BASES / max(1, raw.positions))
    taken = 0
    for start, stop in raw.document_ranges():
        for first in range(start, stop, _LONGEST_PIECE):
            if taken <= share * first:
                last = min(first + _LONGEST_PIECE, stop)
                taken += last - first
                yield "".join(raw.read(first, last))


def _with_genes(model: Model, pieces: list[str]) -> list[Document]:
    return [
        Document(piece, _without_shadows(spans, len(piece)))
        for piece, spans in zip(pieces, model.tag_many(pieces), strict=True)
    ]


def _without_shadows(spans: list[Span], length: int) -> list[Span]:
    """Drop each gene that a surer and longer one covers much of, in another frame or on the other strand.

    Where stop codons are rare, as in genomes rich in G and C, a gene's shadow there looks like a gene too.
    """
    genes = [list(exons) for _, exons in itertools.groupby(spans, lambda span: span.gene)]
    is_coding = np.zeros(length, bool)
    kept = []
    for exons in sorted(genes, key=_weight, reverse=True):
        covered = np.concatenate([is_coding[exon.start : exon.end] for exon in exons])
        if covered.mean() <= _MOST_COVERED:
            kept += exons
            for exon in exons:
                is_coding[exon.start : exon.end] = True
    return kept


def _weight(exons: list[Span]) -> float:
    """A shadow is often the longer of the two, so the score counts for more."""
    return sum(exon.end - exon.start for exon in exons) * (exons[0].score or 0) ** 2
