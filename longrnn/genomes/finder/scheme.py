"""The scheme for whole protein-coding genes. It describes one strand, and each strand is read as a document."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from longrnn.data.description import with_fields
from longrnn.data.labels.automaton import Automaton
from longrnn.data.labels.scheme import Scheme
from longrnn.genomes import labels as gene_labels
from longrnn.genomes.codes import genetic_code
from longrnn.genomes.features import Genes
from longrnn.genomes.finder import automata as gene_automata
from longrnn.genomes.finder.automata import ACCEPTORS, CODING, DONORS, INTRONS, OUTSIDE_FRAMES, START, STOP, Lengths
from longrnn.genomes.finder.lengths import Chain
from longrnn.system.files import Json

STRANDS = ("+", "-")
_PLACES = {START: 0, STOP: 2} | {name: place for names in (CODING, ACCEPTORS) for place, name in enumerate(names)}
"""The place in its codon of each class that is coding."""
_NAME = "gene models"


@dataclass(frozen=True)
class GeneScheme:
    """Genes with introns on one track, or genes without any on a track for each frame, where they may overlap."""

    spliced: bool
    genetic_code: int
    start_codons: tuple[str, ...]
    tick: int
    """The distance between the ticks by which lengths are told."""
    lengths: Lengths
    site_bonus: float = 0.0
    """Added to every site's score in decoding. A gene's probability is spread over its variants, so without it the best
    path has too few genes."""
    drops_shadows: bool = False
    """Whether a predicted gene is dropped if it lies mostly within a better one."""
    front: Literal["pooled", "folded"] = "pooled"
    """Which built-in network its weights are for. Only models of earlier releases have the folded one."""

    labels: ClassVar[tuple[str, ...]] = tuple(gene_labels.stranded(gene_labels.CODING, strand) for strand in STRANDS)
    scheme: ClassVar[Scheme] = dataclasses.replace(
        Genes.scheme, results=("genes", "spans", "probabilities"), overlaps="error"
    )
    track_starts: ClassVar[tuple[int, ...]] = ()
    """The tracks of the three frames share their classes."""

    @property
    def classes(self) -> list[str]:
        """The name of each class of a strand."""
        return list(gene_automata.SPLICED_CLASSES if self.spliced else gene_automata.FRAME_CLASSES)

    @property
    def stop_codons(self) -> frozenset[str]:
        """Those of its genetic code."""
        return genetic_code(self.genetic_code).stops

    @functools.cached_property
    def automata(self) -> tuple[Automaton, ...]:
        """The automaton of each track."""
        if self.spliced:
            return (gene_automata.spliced_automaton(self.stop_codons, self.lengths),)
        return tuple(gene_automata.frame_automaton(frame, self.lengths) for frame in range(3))

    @functools.cached_property
    def places(self) -> np.ndarray:
        """Each class's place in the codon, or -1 if it is not coding."""
        return np.array([_PLACES.get(name, -1) for name in self.classes])

    def among(self, *names: str) -> np.ndarray:
        """Say for each class whether it has one of these names."""
        return np.isin(self.classes, names)

    def under(self, number: int) -> Self:
        """Give the scheme for another genetic code, without the start codons that it lacks."""
        allowed = genetic_code(number).starts
        starts = tuple(codon for codon in self.start_codons if codon in allowed)
        return dataclasses.replace(self, genetic_code=number, start_codons=starts or ("ATG",))

    def kinds(self, around: gene_automata.Surroundings) -> np.ndarray:
        """Give each position's kind, which says what the sequence allows there."""
        if self.spliced:
            return gene_automata.spliced_kinds(around, self.start_codons, self.tick, self.lengths.levels)
        return gene_automata.frame_kinds(around, self.start_codons, self.stop_codons, self.tick, self.lengths.levels)

    def outside(self, depths: np.ndarray) -> np.ndarray:
        """Give the classes `[position, track]` of positions that lie in no gene."""
        if self.spliced:
            return np.zeros((len(depths), 1), np.int8)
        return self._indices(OUTSIDE_FRAMES)[(depths[:, None] - np.arange(3)) % 3]

    def track_of(self, depth: int) -> int:
        """Give the track of a gene that starts so far from its sequence's start."""
        return 0 if self.spliced else depth % 3

    def path(self, exons: np.ndarray) -> np.ndarray:
        """Give the classes of a valid gene from its first base to its last. `exons` has the edges `[exon, 2]`."""
        pieces = []
        coded = 0
        before = None
        for start, end in exons.tolist():
            coding = self._indices(CODING)[np.arange(coded, coded + end - start) % 3]
            if before is not None:
                intron = np.full(start - before, self._indices(INTRONS)[coded % 3])
                intron[0] = self._indices(DONORS)[coded % 3]
                coding[0] = self._indices(ACCEPTORS)[coded % 3]
                pieces.append(intron)
            pieces.append(coding)
            coded += end - start
            before = end
        classes = np.concatenate(pieces)
        classes[[0, -1]] = self._indices((START, STOP))
        return classes

    def _indices(self, names: tuple[str, ...]) -> np.ndarray:
        return np.array([self.classes.index(name) for name in names], np.int8)

    def describe_outputs(self) -> Json:
        """Describe the scheme as JSON."""
        return {"scheme": _NAME, "labels": self.labels, **dataclasses.asdict(self)}

    @classmethod
    def restore_outputs(cls, about: Json) -> Self:
        """Rebuild a stored scheme. Damage raises ValueError or KeyError."""
        scheme = with_fields(cls, about)
        scheme = dataclasses.replace(scheme, lengths=Lengths(*(Chain(*chain) for chain in scheme.lengths)))
        if scheme.classes != about["classes"]:
            raise ValueError("its classes are not those of gene models")
        return scheme
