"""Scores of predicted genes against the annotation as it was published, by base, by exon and by gene.

A base or an exon is right if any transcript has it on that strand, and a gene if its exons are those of one isoform.
"""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.labels.scheme import UNLABELLED
from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.genomes.finder import mistakes, shadows
from longrnn.genomes.finder.calibration import Calibration
from longrnn.genomes.finder.decoder import GeneDecoder
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.genomes.finder.strands import on_forward_strands, ranges_of
from longrnn.genomes.finder.transcripts import Transcript, transcripts_in, transcripts_of
from longrnn.runtime.engine import Group
from longrnn.system.files import Json
from longrnn.tasks.tag.scores import f1_scores, share, span_scores

LEVELS = ("base", "exon", "gene")
HEADLINE = ("loss", "accuracy", "precision", "recall", "f1", "macro_f1", *(f"{level}_f1" for level in LEVELS))
_LOCI = 12
_SCORE_EDGES = (0, 0.25, 0.5, 0.75, 0.9, 1)


def tally(groups: Iterable[Group], corpus: Corpus, decoder: GeneDecoder, original: Callable[[int], int] = int) -> Json:
    """Count what is right in a corpus of strands. `original` gives a document's number among all strands."""
    targets = corpus.targets
    assert targets is not None
    counts = np.zeros((2, len(LEVELS), 3), np.int64)
    sums = np.zeros(3)
    parts = np.zeros((len(mistakes.PARTS), 3), np.int64)
    kinds = Counter[str]()
    verdicts: list[tuple[float, bool]] = []
    loci: list[Json] = []
    first = 0
    for edges, exons, loss in _decoded(groups, corpus, decoder):
        sums[0] += loss
        for rows in targets.chunks(edges[0], edges[-1]):
            sums[1:] += (np.count_nonzero((rows >= 0).any(1)), np.count_nonzero(rows[:, 0] != UNLABELLED))
        strands = defaultdict[int, _Strand](_Strand)
        for each in transcripts_in(corpus, edges[0], edges[-1]):
            strands[bisect.bisect_right(edges, each.start) - 1].gold.append(each)
        least = dict(exons[["group", "score"]].tolist())
        for each in transcripts_of(exons, "group", "group"):
            if all(targets.read(end, end + 1)[0, 0] != UNLABELLED for end in (each.start, each.end - 1)):
                strands[bisect.bisect_right(edges, each.start) - 1].predicted.append(each)
        for document, strand in sorted(strands.items()):
            number = original(first + document)
            counts[number % 2] += strand.counts()
            parts += mistakes.part_counts(strand.gold, strand.predicted)
            kinds += mistakes.kinds_of(strand.gold, strand.predicted)
            structures = {each.exons for each in strand.gold}
            verdicts += [(least[each.gene], each.exons in structures) for each in strand.predicted]
            loci = worst_loci([*loci, *itertools.islice(strand.loci(number, *edges[document : document + 2]), _LOCI)])
        first += len(edges) - 1
    arrays = {"counts": counts.tolist(), "sums": sums.tolist(), "parts": parts.tolist()}
    return arrays | {"mistakes": dict(kinds), "verdicts": verdicts, "loci": loci}


def _decoded(
    groups: Iterable[Group], corpus: Corpus, decoder: GeneDecoder
) -> Iterator[tuple[list[int], np.ndarray, float]]:
    """The edges of some documents, their exons, and the loss of those that have been decoded since the last ones.

    Both strands of a sequence come together, so a forward strand that ends a group waits for the next.
    """
    assert corpus.targets is not None
    edges: list[int] = []
    exons = np.empty(0, SCORED_SPAN)
    loss = 0.0
    for group in groups:
        edges[-1:] = itertools.accumulate(group.lengths.tolist(), initial=group.start)
        own, own_loss = decoder.exons_and_loss(group, corpus, corpus.targets.between(group.start, edges[-1]))
        own["group"] += exons["group"].max(initial=0)
        exons = np.concatenate([exons, own])
        loss += own_loss
        if paired := (len(edges) - 1) // 2 * 2:
            ready, exons = np.split(exons, [np.count_nonzero(exons["start"] < edges[paired])])
            if decoder.scheme.drops_shadows:
                ready = shadows.without_shadows(ready, on_forward_strands(np.array(edges), ranges_of(ready)))
            yield edges[: paired + 1], ready, loss
            del edges[:paired]
            loss = 0.0


def calibration_of(tallies: list[Json]) -> Calibration:
    """Fit the scores of genes to how often those of a validation were right."""
    return Calibration.fitted(*_verdicts(tallies))


def scores_of(tallies: list[Json], corpus: Corpus, calibration: Calibration) -> Json:
    """Work out all the metrics from the tallies of a corpus's parts. Those of spans are those of exons."""
    by_strand = np.sum([each["counts"] for each in tallies], 0)
    loss, with_class, annotated = np.sum([each["sums"] for each in tallies], 0).tolist()
    counts = by_strand.sum(0)
    levels = _by_name(LEVELS, counts)
    parts = _by_name(mistakes.PARTS, np.sum([each["parts"] for each in tallies], 0))
    kinds = sum((Counter(each["mistakes"]) for each in tallies), Counter[str]())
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
        "parts": {name: each for name, each in parts.items() if each["gold"] or each["predicted"]},
        "mistake_kinds": {kind: kinds[kind] for kind in mistakes.KINDS if kinds[kind]},
        "by_score": _by_score(tallies, calibration),
        "labels": labels,
        "confusions": [],
    }


def _by_name(names: Sequence[str], counts: np.ndarray) -> Json:
    """The scores of each name, from how many are right, predicted, and gold."""
    return {
        name: f1_scores("", right, predicted, gold) | {"gold": gold, "predicted": predicted, "right": right}
        for name, (right, predicted, gold) in zip(names, counts.tolist(), strict=True)
    }


def _verdicts(tallies: list[Json]) -> np.ndarray:
    """Each predicted gene's least probability, and whether it is right, in an order that no split changes."""
    return np.array(sorted(tuple(pair) for each in tallies for pair in each["verdicts"]), float).reshape(-1, 2).T


def _by_score(tallies: list[Json], calibration: Calibration) -> Json:
    """How many of the genes within each range of scores are right, and what their scores promise."""
    least, right = _verdicts(tallies)
    scores = calibration(least)
    ranges = {}
    for low, high in itertools.pairwise(_SCORE_EDGES):
        if (within := (low <= scores) & (scores < high)).any():
            counts = {"predicted": int(within.sum()), "right": int(right[within].sum())}
            shares = {"precision": float(right[within].mean()), "mean_score": float(scores[within].mean())}
            ranges[f"{low:g} to {high:g}"] = counts | shares
    return ranges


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
