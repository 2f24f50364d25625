"""An encoder and a label scheme or vocabulary, as JSON and arrays, the same in a model folder and in a run's corpus."""

import dataclasses
from typing import Any

import numpy as np

from longrnn.data.corpus import Encoder
from longrnn.encoders.alphabet import Alphabet
from longrnn.encoders.features import Scaler
from longrnn.encoders.vocabulary import RESERVED, Vocabulary
from longrnn.labels.scheme import SCHEMES, Scheme

_NGRAMS = "ngrams.buckets"


def describe(encoder: Encoder, scheme: Scheme | Vocabulary) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    about: dict[str, Any] = {"unit": getattr(encoder, "unit", "char"), "classes": scheme.classes}
    if isinstance(scheme, Vocabulary):
        about |= {"scheme": "vocabulary", "target_unit": scheme.unit}
    else:
        about |= {"scheme": scheme.name, **dataclasses.asdict(scheme)}
    if isinstance(encoder, Scaler):
        scale = [None if np.isinf(value) else value for value in encoder.scale.tolist()]
        features = {"names": encoder.names, "mean": encoder.mean.tolist(), "scale": scale}
        return about | {"alphabet": [], "features": features}, {}
    about |= {"alphabet": encoder.symbols, "fold": encoder.fold, "ngrams": encoder.order}
    return about, {_NGRAMS: encoder.ngrams} if encoder.order > 1 else {}


def restore(about: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[Encoder, Scheme | Vocabulary]:
    """The reverse of `describe`. It takes its own out of `arrays`, and raises ValueError or KeyError on damage."""
    ngrams = arrays.pop(_NGRAMS, np.empty(0, np.int32))
    if about["scheme"] == "vocabulary":
        source = Vocabulary.of(about["unit"], about["alphabet"][RESERVED:])
        target = Vocabulary.of(about["target_unit"], about["classes"][RESERVED:])
        return dataclasses.replace(source, order=about["ngrams"], ngrams=ngrams), target
    kind = SCHEMES[about["scheme"]]
    scheme = kind(tuple(about["labels"]), *(about[spec.name] for spec in dataclasses.fields(kind)[1:]))
    if scheme.classes != about["classes"]:
        raise ValueError("its classes do not follow from its labels")
    if features := about.get("features"):
        given = [np.inf if value is None else value for value in features["scale"]]
        mean, scale = np.array([features["mean"], given], np.float64).reshape(2, len(features["names"]))
        return Scaler(features["names"], mean, scale), scheme
    codes = np.array([ord(symbol) for symbol in about["alphabet"][1:]], np.int64)
    return Alphabet(codes, about["ngrams"], ngrams, about.get("fold", "none")), scheme
