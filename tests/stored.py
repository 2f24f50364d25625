"""The stored fixtures as models, also with other networks, and input for them."""

import dataclasses
import json
from pathlib import Path

import numpy as np

import longrnn
from longrnn.data.labels.tracks import Tracks
from longrnn.runtime.network import Network, sizes_of
from longrnn.storage import model_folder
from tests.networks import remembering

FIXTURES = Path(__file__).parent / "fixtures"


def load(name, **options):
    return longrnn.load(FIXTURES / name / "run", **options)


def untrained(folder, name, network=None, scheme=None, seed=0, **architecture):
    """A model with a fixture's encoder and labels, whose random weights remember. `scheme` changes its codec."""
    stored = model_folder.load(model_folder.find(FIXTURES / name / "run"))
    shape = dataclasses.replace(stored.architecture, **architecture)
    shapes = Network(shape, sizes_of(stored.encoder, stored.scheme), own=network)
    params = {key: np.asarray(array) for key, array in remembering(shapes, np.float32, seed).items()}
    changed = dataclasses.replace(
        stored,
        architecture=shape,
        scheme=Tracks.of(dataclasses.replace(stored.scheme.codecs[0], **scheme)) if scheme else stored.scheme,
        tensors=params if network else model_folder.to_tensors(params),
        network=network and "Own",
    )
    model_folder.save(folder / "model", changed)
    return longrnn.load(folder / "model", network=network)


def example(name):
    return json.loads((FIXTURES / name / "expected.json").read_text())["text"]


def content(name, length, seed=0):
    """Seeded text or rows for a fixture: pieces of its own example, with blank lines or gaps."""
    whole = example(name)
    rng = np.random.default_rng(seed)
    pieces = [whole[start : start + 12] for start in rng.integers(max(1, len(whole) - 6), size=length // 4 + 1)]
    if isinstance(whole, str):
        return "".join(piece + rng.choice(["", "\n", "\n \n"], p=[0.96, 0.02, 0.02]) for piece in pieces)[:length]
    rows = np.concatenate(pieces)[:length]
    return np.where(rng.random(rows.shape) < 0.1, np.nan, rows)


def fields(spans):
    return [(span.start, span.end, span.label, span.gene) for span in spans]


def assert_same_spans(found, expected, tolerance=1e-5):
    assert fields(found) == fields(expected)
    np.testing.assert_allclose([span.score for span in found], [span.score for span in expected], atol=tolerance)
