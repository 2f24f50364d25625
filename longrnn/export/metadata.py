"""What a program needs to know of a graph's inputs and outputs, and to turn its classes into spans."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from longrnn.data.encoders.base import Encoder
from longrnn.data.labels.scheme import Scheme


def metadata(encoder: Encoder, scheme: Scheme) -> dict[str, str]:
    """Describe a tagger as the properties of an ONNX model. Each is JSON, in ASCII."""
    about = {
        "classes": scheme.classes,
        "labels": scheme.labels,
        "features": encoder.feature_names,
        "levels": list(_levels(scheme)),
    }
    return {key: json.dumps(value) for key, value in about.items()}


def _levels(scheme: Scheme) -> Iterator[dict[str, Any]]:
    """Each track's levels of spans, in one form for all schemes, with lists over the classes of all tracks.

    A span is a run of one label, which also ends before a class that opens and after one that closes.
    """
    for number, (track, first) in enumerate(zip(scheme.parts, (0, *scheme.track_starts), strict=True)):
        names = [*track.labels, None]
        others = (first, len(scheme.classes) - first - len(track.classes))
        for labels, opens, closes in track.levels:
            if opens is None or closes is None:
                opens, closes = _always_parted(track)
            yield {
                "track": number,
                "label": [names[label] for label in np.pad(labels, others, constant_values=-1)],
                "opens": np.pad(opens, others).tolist(),
                "closes": np.pad(closes, others).tolist(),
            }


def _always_parted(track: Scheme) -> tuple[np.ndarray, np.ndarray]:
    """Whether the scheme's `breaks` part each class from whatever comes before it, and from whatever follows."""
    classes = np.arange(len(track.classes))
    pairs = np.stack(np.meshgrid(classes, classes, indexing="ij"), axis=2)
    parted = track.breaks(pairs.ravel())[::2].reshape(len(classes), len(classes))
    return np.all(parted, axis=0), np.all(parted, axis=1)
