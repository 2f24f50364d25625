import json

import numpy as np
import pytest

from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.files.parts import FoundBatch
from longrnn.files.span_json.json_writing import SpanObjects

LABELS = ["a", 'q"\\', "\0\n\u2028", "\ud800", "é😀", "%s {0}", " "]
ORIGIN = 77


def batch_of(scores, labels=LABELS):
    rng = np.random.default_rng(0)
    rows = np.zeros(len(scores), SCORED_SPAN)
    powers = 10 ** rng.integers(0, 18, len(rows))
    rows["start"] = ORIGIN + powers * rng.integers(0, 4, len(rows)) + rng.integers(0, 2, len(rows))
    rows["end"] = ORIGIN + powers - rng.integers(0, 2, len(rows))
    rows["label"] = rng.integers(0, len(labels), len(rows))
    rows["phase"] = rng.integers(0, 3, len(rows))
    rows["score"] = scores
    return FoundBatch(rows, ORIGIN, labels)


def one_by_one(batch):
    objects = SpanObjects(batch.labels)
    return ", ".join(objects.text(batch._replace(rows=batch.rows[i : i + 1])) for i in range(len(batch.rows)))


def test_a_large_batch_is_written_as_its_spans_are_one_by_one_even_at_ties():
    rng = np.random.default_rng(0)
    ties = (rng.integers(0, 10**6, 500) + 0.5) / 10**6
    near = [np.nextafter(ties, 0), np.nextafter(ties, 1), np.arange(129) / 128, [0.9999995, 0.99999951, 1e-9]]
    batch = batch_of(np.concatenate([rng.random(500), ties, *near]))
    text = SpanObjects(LABELS).text(batch)
    assert text == one_by_one(batch) and len(text.splitlines()) == 1
    read = [(s["start"], s["end"], s["label"], s.get("phase", 0), s["score"]) for s in json.loads(f"[{text}]")]
    assert read == [(*span[:4], round(span[4], 6)) for span in batch.tuples()]


@pytest.mark.parametrize(("score", "labels"), [(np.nan, LABELS), (-0.0, LABELS), (0.5, ["x" * 1000, "y"])])
def test_odd_scores_and_long_labels_are_written_alike(score, labels):
    batch = batch_of([score, *[0.25] * 400], labels)
    assert SpanObjects(labels).text(batch) == one_by_one(batch)
