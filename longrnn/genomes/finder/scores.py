"""Scores of predicted genes against the annotation as it was published, by base, by exon and by gene.

A base or an exon is right if any transcript has it on that strand, and a gene if its exons are those of one isoform.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.labels.scheme import UNLABELLED
from longrnn.genomes.finder.decoder import GeneDecoder, by_gene
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.genomes.finder.transcripts import Transcript, transcripts_in
from longrnn.runtime.engine import Group
from longrnn.system.column import Column
from longrnn.tasks.tag.scores import f1_scores, share, span_scores

LEVELS = ("base", "exon", "gene")
HEADLINE = ("loss", "accuracy", "precision", "recall", "f1", "macro_f1", *(f"{level}_f1" for level in LEVELS))
_LOCI = 12

Tally = dict[str, Any]


def tally(groups: Iterable[Group], corpus: Corpus, decoder: GeneDecoder, original: Callable[[int], int] = int) -> Tally:
    """Count what is right in a corpus of strands, as JSON. `original` gives a document's number among all strands."""
    counts = np.zeros((2, len(LEVELS), 3), np.int64)
    sums = np.zeros(3)
    loci: list[dict[str, Any]] = []
    first = 0
    for group in groups:
        assert corpus.targets is not None
        targets = corpus.targets.between(group.start, group.start + len(group.outputs))
        exons, loss = decoder.exons_and_loss(group, corpus, targets)
        sums += (loss, *_count_positions(targets))
        edges = group.start + np.r_[0, np.cumsum(group.lengths)]
        gold: dict[int, list[Transcript]] = {}
        for transcript in transcripts_in(corpus, group.start, int(edges[-1])):
            gold.setdefault(int(edges.searchsorted(transcript.start, "right")) - 1, []).append(transcript)
        predicted: dict[int, list[np.ndarray]] = {}
        for gene in by_gene(exons):
            if _is_annotated(gene, corpus):
                predicted.setdefault(int(edges.searchsorted(gene["start"][0], "right")) - 1, []).append(gene)
        for document in sorted(gold.keys() | predicted.keys()):
            strand = _Strand(gold.get(document, []), predicted.get(document, []))
            number = original(first + document)
            counts[number % 2] += strand.counts()
            loci = _worst([*loci, *strand.loci(number, *edges[document : document + 2].tolist())])
        first += len(group.lengths)
    return {"counts": counts.tolist(), "sums": sums.tolist(), "loci": loci}


def scores_of(tallies: list[Tally], corpus: Corpus) -> dict[str, Any]:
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


def worst_loci(tallies: list[Tally]) -> list[dict[str, Any]]:
    """Give the longest genes that were missed, with what was predicted there."""
    return _worst(itertools.chain.from_iterable(each["loci"] for each in tallies))


class _Strand:
    """One document's gold transcripts and predicted genes."""

    def __init__(self, gold: list[Transcript], predicted: list[np.ndarray]) -> None:
        self._gold = gold
        self._predicted = predicted
        structures = set(map(_structure, predicted))
        self._found = {each.gene for each in gold if _structure(each.rows) in structures}

    def counts(self) -> list[tuple[int, int, int]]:
        """For each level: how many are right, predicted, and gold."""
        gold = {exon for each in self._gold for exon in _structure(each.rows)}
        predicted = {exon for gene in self._predicted for exon in _structure(gene)}
        bases = (_covered(predicted), _covered(gold))
        return [
            (sum(bases) - _covered(gold | predicted), *bases),
            (len(gold & predicted), len(predicted), len(gold)),
            (len(self._found), len(self._predicted), len({each.gene for each in self._gold})),
        ]

    def loci(self, number: int, origin: int, stop: int) -> list[dict[str, Any]]:
        """The longest missed genes, as they lie on the sequence whose strand of this `number` is `[origin, stop)`.

        A locus reaches as far as the genes that overlap the missed one, and shows every gene in that range. So a missed
        gene within an earlier locus needs none of its own.
        """

        def drawn(genes: list[np.ndarray]) -> list[dict[str, Any]]:
            strand = -1 if number % 2 else 1
            return [
                {"strand": strand, "partial": int(gene["partial"][0]), "exons": sorted(map(placed, _structure(gene)))}
                for gene in genes
            ]

        def placed(edges: tuple[int, int]) -> list[int]:
            return sorted(stop - edge if number % 2 else edge - origin for edge in edges)

        gold = [each.rows for each in self._gold]
        missed = {each.gene: each for each in self._gold if each.gene not in self._found and not each.partial}
        shown: list[tuple[int, int]] = []
        loci: list[dict[str, Any]] = []
        for transcript in sorted(missed.values(), key=lambda each: -each.length):
            if len(loci) == _LOCI:
                break
            if any(start <= transcript.start and transcript.end <= end for start, end in shown):
                continue
            near = _overlapping(gold + self._predicted, transcript.start, transcript.end)
            edges = (min(int(gene["start"][0]) for gene in near), max(int(gene["end"][-1]) for gene in near))
            shown.append(edges)
            start, end = placed(edges)
            place = {"document": number // 2 + 1, "start": start, "end": end, "missed_bases": transcript.length}
            tracks = {"gold": gold, "predicted": self._predicted}
            loci.append(place | {name: drawn(_overlapping(genes, *edges)) for name, genes in tracks.items()})
        return loci


def _overlapping(genes: list[np.ndarray], start: int, end: int) -> list[np.ndarray]:
    return [gene for gene in genes if gene["start"][0] < end and start < gene["end"][-1]]


def _worst(loci: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(loci, key=lambda locus: (-locus["missed_bases"], locus["document"], locus["start"]))[:_LOCI]


def _structure(exons: np.ndarray) -> tuple[tuple[int, int], ...]:
    return tuple(zip(exons["start"].tolist(), exons["end"].tolist(), strict=True))


def _covered(exons: set[tuple[int, int]]) -> int:
    """The number of positions in any of the exons."""
    count = 0
    reach = 0
    for start, end in sorted(exons):
        count += max(0, end - max(start, reach))
        reach = max(reach, end)
    return count


def _is_annotated(gene: np.ndarray, corpus: Corpus) -> bool:
    """Whether both of a predicted gene's ends lie where the annotation would have it."""
    assert corpus.targets is not None
    ends = (int(gene["start"][0]), int(gene["end"][-1]) - 1)
    return all(corpus.targets.read(end, end + 1)[0, 0] != UNLABELLED for end in ends)


def _count_positions(targets: Column) -> np.ndarray:
    """The positions that have any gold class, and those that are annotated."""
    counts = np.zeros(2, np.int64)
    for rows in targets.chunks():
        counts += (np.count_nonzero((rows >= 0).any(1)), np.count_nonzero(rows[:, 0] != UNLABELLED))
    return counts
