"""The scheme for features of sequences, such as genes: labels with strands, and reading frames.

DNA reads the same way on both strands, so each training sequence also serves as its reverse complement.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from longrnn.config import Config, Overlaps, Reading
from longrnn.data.labels.codec import PARTS, Arc, Codec, Cover, bioes_arcs
from longrnn.data.labels.decoding import Decoding
from longrnn.data.labels.scheme import Fold, Preparation, Scheme
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import quote
from longrnn.genomes.labels import CODING, FEATURES, stranded, type_and_strand
from longrnn.genomes.settings import GenomeData, GenomeReading
from longrnn.system.column import CHUNK, Column

_OBSERVATIONS_IN_A_GENE = 30
"""How many independent positions a feature of the mean length counts as in decoding."""
_NETWORK = {"hidden_size": 64, "ngrams": 3, "embed_size": 16, "dropout": 0.0, "forget_bias": 3.0}
"""A small one that reads codons and remembers long."""
_PAIRS = ("AT", "CG", "RY", "KM", "BV", "DH")
_OPPOSITE_STRANDS = {"+": "-", "-": "+", ".": "."}
_START_CODONS = [list(codon) for codon in (b"ATG", b"GTG", b"TTG")]
_TO_CAPITALS = ~np.uint8(32)
"""A mask for ASCII letters."""


class _Strands(Preparation):
    def overlaps(self, reading: Reading) -> Overlaps | None:
        """Keep features of several types whole, since one mostly lies inside another."""
        return "keep" if len(GenomeReading.within(reading).gff_type or ()) > 1 else None

    def clipped(
        self, spans: np.ndarray, start: int | np.ndarray, stop: int | np.ndarray, labels: list[str]
    ) -> np.ndarray:
        """Keep the reading frame of coding spans that lose their 5' end."""
        spans = spans.copy()
        for strand, lost in (("+", start - spans["start"]), ("-", spans["end"] - stop)):
            if (label := stranded(CODING, strand)) in labels:
                spans["phase"] = (spans["phase"] - lost.clip(0) * (spans["label"] == labels.index(label))) % 3
        return super().clipped(spans, start, stop, labels)

    def warnings(self, data: RawCorpus, *, training: bool) -> Iterable[str]:
        """Warn if the genes of DNA lack their start codons."""
        return _missing_start_codons(data) if training and _is_nucleic(data) else ()

    def augmented(self, train: RawCorpus, data: RawCorpus, config: Config) -> RawCorpus:
        """Add the other strand of DNA or RNA."""
        wanted = GenomeData.within(config.data).reverse_complement
        return with_reverse_complements(train) if wanted and _is_nucleic(data) else train

    def fold(self, config: Config) -> Fold:
        """Ignore soft-masking, unless `--keep-case` is given."""
        return "none" if GenomeData.within(config.data).keep_case else "case"


@dataclass(frozen=True)
class Genes(Codec):
    """BIOES for labels with strands. A coding base also has its place in the codon, which must go round in order."""

    evidence: float = 1.0
    """The weight of what a position says of its label, against what it says of an edge."""

    scheme = Scheme(
        FEATURES,
        "features of sequences",
        "Check --gff-type.",
        overlaps="trim",
        defaults=_NETWORK | {"batch_size": 16, "metric": "accuracy"},
        preparation=_Strands(),
    )

    def arcs(self) -> Iterator[Arc]:
        """Give O, and then four classes for each label, or twelve for a coding one."""
        yield Arc("O")
        state = 1
        for index, label in enumerate(self.labels):
            if step := int(self._steps[index]):
                yield from _coding_arcs(label, index, state, step)
                state += 3
            else:
                yield from bioes_arcs(label, index, state)
                state += 1

    def details(self, covers: Sequence[Cover]) -> np.ndarray:
        """Give each coding base's place in its codon."""
        cover = covers[0]
        steps = self._steps[cover.labels]
        from_five_prime = np.where(steps > 0, cover.before, cover.after)
        return np.abs(steps) * ((from_five_prime - cover.span["phase"]) % 3)

    def fitted(self, train: RawCorpus, targets: Column, kinds: Column | None) -> Self:
        """Set the weight of the evidence from the features' mean length."""
        spans, positions = train.label_counts().sum(1).tolist()
        return dataclasses.replace(self, evidence=min(1, _OBSERVATIONS_IN_A_GENE * spans / positions))

    def decoding(self) -> Decoding:
        """Discount what each base says of its label and its place in the codon.

        Neighbouring bases all repeat the same evidence, which at full weight would drown a start or stop codon.
        """
        groups = (np.arange(len(list(self.arcs()))) + len(PARTS) - 1) // len(PARTS)  # with O by itself
        return Decoding(groups=groups, discount=1 - self.evidence)

    def phases(self, spans: np.ndarray, last_classes: np.ndarray) -> np.ndarray:
        """Work out each coding span's phase from its last base's place in the codon."""
        labels, places = np.array([(arc.label, arc.detail) for arc in self.arcs()])[last_classes].T
        after_first = np.where(self._steps[labels] > 0, spans["end"] - spans["start"] - 1, 0)
        return (after_first - places) % 3

    @functools.cached_property
    def _steps(self) -> np.ndarray:
        """How each label's place in the codon changes from left to right. The last is for no label."""
        steps = {(CODING, "+"): 1, (CODING, "-"): -1}
        return np.array([*(steps.get(type_and_strand(label), 0) for label in self.labels), 0])


def _coding_arcs(label: str, index: int, state: int, step: int) -> Iterator[Arc]:
    """BIOES for each place in the codon. The three states from `state` on say which place comes next."""
    for place in range(3):
        for part, (opens, closes) in PARTS.items():
            leaves = 0 if opens else state + place
            enters = 0 if closes else state + (place + step) % 3
            yield Arc(f"{part}{place + 1}-{label}", leaves, enters, index, opens, closes, place)


def with_reverse_complements(raw: RawCorpus) -> RawCorpus:
    """Copy the documents, and then add the reverse complements of them all."""
    both = raw.blank()
    total = 2 * raw.positions
    opposites = [stranded(kind, _OPPOSITE_STRANDS[strand]) for kind, strand in map(type_and_strand, raw.labels)]
    both.labels += [label for label in opposites if label not in raw.labels]
    mirrored = np.array([both.labels.index(label) for label in opposites])
    complements = _complements(raw)
    sources = raw.content, *raw.levels, raw.unlabelled_ranges
    copies = both.content, *both.levels, both.unlabelled_ranges
    for source, copy in zip(sources, copies, strict=True):
        for rows in source.chunks():
            copy.append(rows)
    for offsets in raw.offsets.chunks(1):
        both.offsets.append(offsets)
    for codes in raw.content.reversed_chunks():
        both.content.append(complements[codes])
    for offsets in raw.offsets.reversed_chunks(raw.documents):
        both.offsets.append(total - offsets)
    for spans, copy in zip(raw.levels, both.levels, strict=True):
        for rows in spans.reversed_chunks():
            rows["start"], rows["end"] = total - rows["end"], total - rows["start"]
            rows["label"] = mirrored[rows["label"]]
            copy.append(rows)
    if raw.side and both.side:
        for rows in itertools.chain(raw.side.chunks(), raw.side.reversed_chunks(0, raw.positions)):
            both.side.rows.append(rows)
        both.side.offsets = both.offsets
    for ranges in raw.unlabelled_ranges.reversed_chunks():
        both.unlabelled_ranges.append(total - ranges[:, ::-1])
    return both


def _letter_counts(raw: RawCorpus) -> np.ndarray:
    return np.bincount(raw.content.read(0, CHUNK) & _TO_CAPITALS, minlength=256)


def _is_nucleic(raw: RawCorpus) -> bool:
    """Whether it is DNA or RNA. FASTA also holds proteins."""
    counts = _letter_counts(raw)
    return bool(counts[list(b"ACGTUN")].sum() >= 0.75 * counts.sum())


def _complements(raw: RawCorpus) -> np.ndarray:
    """Each byte's complement. A later pair wins, so that of A is whichever of T and U is commoner."""
    counts = _letter_counts(raw)
    pairs = (*_PAIRS, "AU") if counts[ord("U")] > counts[ord("T")] else ("AU", *_PAIRS)
    table = np.arange(256, dtype=np.uint8)
    for pair in pairs:
        for one, other in (pair.encode(), pair.lower().encode()):
            table[one] = other
            table[other] = one
    return table


def _missing_start_codons(raw: RawCorpus) -> Iterator[str]:
    """A warning if many genes in a row have no start codon, as when annotations are shifted or of another genome."""
    label = stranded(CODING, "+")
    if label not in raw.labels:
        return
    for spans in raw.levels[0].chunks(size=2000):
        spans = spans[(spans["label"] == raw.labels.index(label)) & (spans["end"] - spans["start"] > 300)]
        if len(spans) >= 100:
            codons = raw.content.take(spans["start"] + np.arange(3)[:, None]).T & _TO_CAPITALS
            if (share := np.mean([codon in _START_CODONS for codon in codons.tolist()])) < 0.1:
                yield (
                    f"In a stretch of {len(spans):,} features of type {quote(CODING)}, only {share:.0%} begin with a "
                    "start codon. Unless they are inner exons, the annotations may belong to other sequences."
                )
                return
