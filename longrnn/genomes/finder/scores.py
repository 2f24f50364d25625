"""Scores of predicted genes against the annotation as it was published, by base, by exon and by gene.

A base or an exon is right if any transcript has it on that strand, and a gene if its exons are those of one isoform.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.labels.scheme import UNLABELLED
from longrnn.genomes.finder.decoder import GeneDecoder
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.genomes.finder.transcripts import Transcript, transcripts_in, transcripts_of
from longrnn.runtime.engine import Group
from longrnn.system.files import Json
from longrnn.tasks.tag.scores import f1_scores, share, span_scores

LEVELS = ("base", "exon", "gene")
HEADLINE = ("loss", "accuracy", "precision", "recall", "f1", "macro_f1", *(f"{level}_f1" for level in LEVELS))
_LOCI = 12


def tally(groups: Iterable[Group], corpus: Corpus, decoder: GeneDecoder, original: Callable[[int], int] = int) -> Json:
    """Count what is right in a corpus of strands. `original` gives a document's number among all strands."""
    targets = corpus.targets
    assert targets is not None
    counts = np.zeros((2, len(LEVELS), 3), np.int64)
    sums = np.zeros(3)
    loci: list[Json] = []
    first = 0
    for group in groups:
        edges = list(itertools.accumulate(group.lengths.tolist(), initial=group.start))
        exons, loss = decoder.exons_and_loss(group, corpus, targets.between(edges[0], edges[-1]))
        sums[0] += loss
        for rows in targets.chunks(edges[0], edges[-1]):
            sums[1:] += (np.count_nonzero((rows >= 0).any(1)), np.count_nonzero(rows[:, 0] != UNLABELLED))
        strands = defaultdict[int, _Strand](_Strand)
        for each in transcripts_in(corpus, edges[0], edges[-1]):
            strands[bisect.bisect_right(edges, each.start) - 1].gold.append(each)
        for each in transcripts_of(exons, "group", "group"):
            if all(targets.read(end, end + 1)[0, 0] != UNLABELLED for end in (each.start, each.end - 1)):
                strands[bisect.bisect_right(edges, each.start) - 1].predicted.append(each)
        for document, strand in sorted(strands.items()):
            number = original(first + document)
            counts[number % 2] += strand.counts()
            loci = worst_loci([*loci, *itertools.islice(strand.loci(number, *edges[document : document + 2]), _LOCI)])
        first += len(group.lengths)
    return {"counts": counts.tolist(), "sums": sums.tolist(), "loci": loci}


def scores_of(tallies: list[Json], corpus: Corpus) -> Json:
    """Work out all the metrics from the tallies of a corpus's parts. Those of spans are those of exons."""
    by_strand = np.sum([each["counts"] for each in tallies], 0)
    loss, with_class, annotated = np.sum([each["sums"] for each in tallies], 0).tolist()
    counts = by_strand.sum(0)
    levels = {
        level: f1_scores("", right, predicted, gold) | {"gold": gold, "predicted": predicted, "right": right}
        for level, (right, predicted, gold) in zip(LEVELS, counts.tolist(), strict=True)
    }
    labels = {
        label: {
            "positions": bases[2],
            "accuracy": share(bases[0], bases[2]),
            **f1_scores("position_", *bases),
            **span_scores(*exons),
        }
        for label, (bases, exons, _) in zip(GeneScheme.labels, by_strand.tolist(), strict=True)
    }
    right, predicted, gold = counts[0].tolist()
    return {
        "documents": corpus.documents // 2,
        "unlabelled_documents": corpus.unlabelled,
        "positions": int(annotated) // 2,
        "unlabelled_positions": (corpus.positions - int(annotated)) // 2,
        "loss": share(loss, with_class),
        "accuracy": share(annotated - predicted - gold + 2 * right, annotated),
        "majority_label": None,
        "majority_accuracy": share(annotated - gold, annotated),
        **span_scores(*counts[1]),
        "macro_f1": float(np.mean([each["f1"] for each in labels.values()])),
        "position_macro_f1": float(np.mean([each["position_f1"] for each in labels.values()])),
        **{f"{level}_f1": each["f1"] for level, each in levels.items()},
        "levels": levels,
        "labels": labels,
        "confusions": [],
    }


def worst_loci(loci: Iterable[Json]) -> list[Json]:
    """Keep the loci of the longest genes that were missed."""
    return sorted(loci, key=lambda locus: (-locus["missed_bases"], locus["document"], locus["start"]))[:_LOCI]


class _Strand:
    """One document's gold transcripts, and the predicted genes whose ends lie where it is annotated."""

    def __init__(self) -> None:
        self.gold: list[Transcript] = []
        self.predicted: list[Transcript] = []

    def counts(self) -> list[tuple[int, int, int]]:
        """For each level: how many are right, predicted, and gold."""
        gold = {exon for each in self.gold for exon in each.exons}
        predicted = {exon for each in self.predicted for exon in each.exons}
        bases = (_covered(predicted), _covered(gold))
        return [
            (sum(bases) - _covered(gold | predicted), *bases),
            (len(gold & predicted), len(predicted), len(gold)),
            (len(self._found()), len(self.predicted), len({each.gene for each in self.gold})),
        ]

    def loci(self, number: int, origin: int, stop: int) -> Iterator[Json]:
        """The missed genes, longest first, as they lie on the sequence whose strand `number` is `[origin, stop)`.

        A locus reaches as far as the genes that overlap the missed one, and shows every gene in that range. So a missed
        gene within an earlier locus needs none of its own.
        """
        strand = -1 if number % 2 else 1

        def placed(edges: tuple[int, int]) -> list[int]:
            return sorted(edge - origin if strand > 0 else stop - edge for edge in edges)

        found = self._found()
        missed = {each.gene: each for each in self.gold if each.gene not in found and not each.partial}
        shown: list[tuple[int, int]] = []
        for transcript in sorted(missed.values(), key=lambda each: -each.length):
            if any(start <= transcript.start and transcript.end <= end for start, end in shown):
                continue
            near = _overlapping(self.gold + self.predicted, transcript.start, transcript.end)
            shown.append(edges := (min(each.start for each in near), max(each.end for each in near)))
            start, end = placed(edges)
            locus: Json = {"document": number // 2 + 1, "start": start, "end": end, "missed_bases": transcript.length}
            for name, genes in (("gold", self.gold), ("predicted", self.predicted)):
                locus[name] = [
                    {"strand": strand, "partial": each.partial, "exons": sorted(map(placed, each.exons))}
                    for each in _overlapping(genes, *edges)
                ]
            yield locus

    def _found(self) -> set[int]:
        """The gold genes that have an isoform which was predicted."""
        structures = {each.exons for each in self.predicted}
        return {each.gene for each in self.gold if each.exons in structures}


def _overlapping(genes: list[Transcript], start: int, end: int) -> list[Transcript]:
    return [gene for gene in genes if gene.start < end and start < gene.end]


def _covered(exons: set[tuple[int, int]]) -> int:
    """The number of positions in any of the exons."""
    count = 0
    reach = 0
    for start, end in sorted(exons):
        count += max(0, end - max(start, reach))
        reach = max(reach, end)
    return count
