"""The scores of a label a document, from counts that can be added across processes."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.encoders.base import Encoder
from longrnn.data.encoders.targets import Targets
from longrnn.runtime.engine import Group
from longrnn.system.column import CHUNK
from longrnn.system.files import Json
from longrnn.tasks.classify.classes import DocumentClasses
from longrnn.tasks.classify.encoding import gold_flags
from longrnn.tasks.regress import scores as of_numbers

_MOST_CONFUSIONS = 20
_MOST_MISTAKES = 10
_SHOWN_POSITIONS = 200
_LEAST_LOG = -87.0
"""That of the smallest float32."""


def rows_of(groups: Iterable[Group], of_empty: np.ndarray) -> Iterator[tuple[range, np.ndarray]]:
    """Give some documents at a time, with the outputs of each. An empty one gets the row `of_empty`."""
    done = 0
    size = max(1, CHUNK // len(of_empty))
    for group in groups:
        for start in range(0, len(group.lengths), size):
            rows = group.outputs.read(start, start + size)
            rows[group.lengths[start : start + size] == 0] = of_empty
            yield range(done, done + len(rows)), rows
            done += len(rows)


def log_shares(classes: DocumentClasses) -> np.ndarray:
    """Give the outputs for an empty document."""
    return np.log(classes.shares.clip(np.exp(_LEAST_LOG)))


def counts_of(groups: Iterable[Group], corpus: Corpus, classes: DocumentClasses) -> Json:
    """Count, as JSON, what the scores need. A class that the model lacks is a miss, and has no part in the loss."""
    known = len(classes.classes)
    by_label = np.zeros((3, len(corpus.labels)), np.int64)
    confusions = Counter[tuple[int, int]]()
    mistakes: list[list[Any]] = []
    sums = np.zeros(3)
    for documents, logs in rows_of(groups, log_shares(classes)):
        logs = logs.astype(np.float64).clip(_LEAST_LOG)
        gold = gold_flags(corpus, documents)
        found = np.pad(classes.chosen(np.exp(logs)), [(0, 0), (0, gold.shape[1] - known)])
        by_label += [flags.sum(0) for flags in (gold, found, gold & found)]
        is_right = (gold == found).all(1)
        if classes.several:
            of_no = np.log((-np.expm1(logs)).clip(np.exp(_LEAST_LOG)))
            losses = -np.where(gold[:, :known], logs, of_no).mean(1)
        else:
            losses = -np.where(gold[:, :known], logs, 0).sum(1)
            confusions.update(zip(*(flags[~is_right].argmax(1).tolist() for flags in (gold, found)), strict=True))
        sums += [is_right.sum(), losses.sum(), len(logs) if classes.several else gold[:, :known].sum()]
        for row in heapq.nlargest(_MOST_MISTAKES, np.flatnonzero(~is_right).tolist(), losses.__getitem__):
            labels = ([corpus.labels[index] for index in np.flatnonzero(flags[row])] for flags in (gold, found))
            mistakes.append([float(losses[row]), documents[row], *labels])
        mistakes = heapq.nlargest(_MOST_MISTAKES, mistakes)
    return {
        "documents": corpus.documents,
        "sums": sums.tolist(),
        "by_label": by_label.tolist(),
        "confusions": [[*pair, count] for pair, count in confusions.items()],
        "mistakes": mistakes,
    }


def scores_of(tallies: list[Json], labels: list[str], *, several: bool) -> Json:
    """Give the accuracy, F1 and loss, and each label's scores. With `several`, a document is right if all its are."""
    documents = sum(tally["documents"] for tally in tallies)
    right, loss, scored = np.sum([tally["sums"] for tally in tallies], 0).tolist()
    counts = np.sum([tally["by_label"] for tally in tallies], 0)
    each = {name: _of_label(*own) for name, own in zip(labels, counts.T.tolist(), strict=True) if any(own)}
    confusions = Counter[tuple[str, str]]()
    for gold, found, count in (row for tally in tallies for row in tally["confusions"]):
        confusions[labels[gold], labels[found]] += count
    scores = {
        "documents": documents,
        "accuracy": right / documents,
        "macro_f1": float(np.mean([own["f1"] for own in each.values()])) if each else 1.0,
        "loss": loss / max(1, scored),
        "labels": each,
    }
    if several:
        return scores | {"micro_f1": _of_label(*counts.sum(1).tolist())["f1"]}
    commonest = heapq.nsmallest(_MOST_CONFUSIONS, confusions, lambda pair: (-confusions[pair], pair))
    return scores | {
        "majority_label": labels[counts[0].argmax()],
        "majority_accuracy": int(counts[0].max()) / documents,
        "confusions": [
            {"gold": gold, "predicted": found, "documents": confusions[gold, found]} for gold, found in commonest
        ],
    }


def described_mistakes(tally: Json, corpus: Corpus, encoder: Encoder, original: Callable[[int], int]) -> list[Json]:
    """Describe the worst mistakes, each with its number among all documents and, of a text, its beginning."""
    symbols = [key if isinstance(key, str) else "\N{REPLACEMENT CHARACTER}" for key in encoder.spec.keys]
    described = []
    for loss, document, gold, found in tally["mistakes"]:
        start, stop = corpus.offsets.read(document, document + 2).tolist()
        ids = corpus.inputs.read(start, min(stop, start + _SHOWN_POSITIONS))[:, 0].tolist() if symbols else []
        text = (" " if encoder.spec.unit == "word" else "").join(symbols[id] for id in ids)
        described.append(
            {"loss": loss, "document": original(document) + 1, "gold": gold, "predicted": found, "text": text}
        )
    return described


def worst_of(tallies: list[Json]) -> list[Json]:
    """Join what `described_mistakes` gave for each share."""
    return heapq.nlargest(
        _MOST_MISTAKES, (each for tally in tallies for each in tally["mistakes"]), lambda each: each["loss"]
    )


def sums_of(groups: Iterable[Group], corpus: Corpus, losses: of_numbers.Losses = of_numbers.squared_errors) -> Json:
    """Sum up what the scores of a number a document need."""
    assert corpus.targets is not None
    targets = corpus.targets
    batches = ((rows, targets.read(each.start, each.stop)) for each, rows in rows_of(groups, np.zeros(1)))
    return of_numbers.sums_of_rows(batches, 1, losses)


def errors_of(tallies: list[Json], targets: Targets) -> Json:
    """Give the loss, and the errors in the labels' own unit."""
    scores = of_numbers.scores_of(tallies, targets)
    return {"documents": scores["positions"], **{name: scores[name] for name in of_numbers.HEADLINE}}


def _of_label(gold: int, predicted: int, right: int) -> Json:
    shares = {"precision": right / max(1, predicted), "recall": right / max(1, gold)}
    return {"documents": gold, "predicted": predicted, **shares, "f1": 2 * right / max(1, gold + predicted)}
