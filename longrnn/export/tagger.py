"""A stored tagger as a whole ONNX model, or the reason why it has none."""

import json
from pathlib import Path
from typing import cast

import numpy as np
import onnx
from onnx import TensorProto, helper

import longrnn
from longrnn import registry
from longrnn.data.encoders.base import Encoder
from longrnn.data.labels.tracks import Tracks
from longrnn.errors import LongRNNError, quote
from longrnn.export import network
from longrnn.export.decoding import decoded
from longrnn.export.encoding import encoded
from longrnn.export.graph import OPSET, Graph, Unexportable, Value
from longrnn.storage.model_folder import Stored, damaged
from longrnn.system.units import MIB, format_size

MOST_WEIGHT_BYTES = 2000 * MIB
"""A protocol buffer holds less than 2 GiB, and the graph's other constants need some of that."""


def serialised(folder: Path, stored: Stored) -> bytes:
    """Give the ONNX file of the model that was read from `folder`."""
    try:
        _require_built_in_tagger(stored)
        graph = _graph(stored)
    except Unexportable as reason:
        raise LongRNNError(f"The model in {folder} cannot be exported: {reason}") from None
    except KeyError as name:
        raise damaged(folder, ValueError(f"the weight {name} is missing")) from None
    except ValueError as error:
        raise damaged(folder, error) from None
    model = helper.make_model_gen_version(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="longrnn",
        producer_version=longrnn.__version__,
    )
    helper.set_model_props(model, _metadata(stored.encoder, cast(Tracks, stored.scheme)))
    return model.SerializeToString()


def _require_built_in_tagger(stored: Stored) -> None:
    task = registry.task_entry(stored.task, stored.architecture.pooling)
    if stored.task != "tag":
        raise Unexportable(
            f"it is {task.noun} (--task {stored.task}), and a graph holds only a tagger's network and decoder. "
            f"Run it with longrnn, by {task.command}."
        )
    if stored.network:
        raise Unexportable(
            f"it has your own network, {quote(stored.network)}, whose code it does not store. "
            "Train the built-in one, without --network, or run this one with longrnn."
        )
    if stored.architecture.cell in registry.LINEAR_CELLS:
        raise Unexportable(
            f"ONNX has no operator for its cell, {quote(stored.architecture.cell)}. "
            "Train it with --cell lstm or gru, or run this one with longrnn."
        )
    if stored.encoder.side:
        raise Unexportable("it reads features beside the text, and a graph has one input. Run it with longrnn.")
    if stored.architecture.spectrum:
        raise Unexportable("it reads spectra. Train it with --spectrum 0, or run this one with longrnn.")
    if (size := sum(array.nbytes for array in stored.tensors.values())) > MOST_WEIGHT_BYTES:
        raise Unexportable(
            f"its weights take {format_size(size)}, and an ONNX file has room for {format_size(MOST_WEIGHT_BYTES)}. "
            "Train it with a smaller --hidden-size, or run this one with longrnn."
        )


def _graph(stored: Stored) -> onnx.GraphProto:
    encoder = stored.encoder
    scheme = cast(Tracks, stored.scheme)
    weights = dict(stored.tensors)
    graph = Graph()

    features = [len(encoder.spec.feature_names)] if encoder.spec.feature_names else []
    inputs = _by_position("inputs", TensorProto.FLOAT if features else TensorProto.INT64, features)
    length = graph.length(Value(inputs.name))
    # Runtimes refuse a loop of no steps, so an empty document gets one position, whose results are cut off again.
    content = graph.padded(Value(inputs.name), 0, graph.Cast(graph.Equal(length, 0), to=TensorProto.INT64))
    scores = network.scores(graph, stored.architecture, weights, encoded(graph, encoder, content))
    if weights:
        raise ValueError(f"{min(weights)} is not part of it")
    probabilities, classes = decoded(graph, scheme, scores, content, crf=stored.architecture.crf)

    tracks = [len(scheme)] if len(scheme) > 1 else []
    outputs = [
        (_by_position("probabilities", TensorProto.FLOAT, [len(scheme.classes)]), probabilities),
        (_by_position("classes", TensorProto.INT64, tracks), classes if tracks else graph.Squeeze(classes, [1])),
    ]
    return graph.finished("tagger", [inputs], [(each, graph.Slice(rows, [0], length, [0])) for each, rows in outputs])


def _by_position(name: str, element_type: int, sizes: list[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type, ["position", *sizes])


def _metadata(encoder: Encoder, tracks: Tracks) -> dict[str, str]:
    """What a program needs to turn the classes into spans, as JSON in ASCII. A level's lists are over all classes."""
    names = [*tracks.labels, None]
    levels = []
    for number, track in enumerate(tracks):
        others = (track.columns.start, len(tracks.classes) - track.columns.stop)
        for level in track.levels:
            labels = [names[label] for label in np.pad(level.labels, others, constant_values=-1)]
            edges = {"opens": np.pad(level.opens, others).tolist(), "closes": np.pad(level.closes, others).tolist()}
            levels.append({"track": number, "label": labels, **edges})
    about = {
        "classes": tracks.classes,
        "labels": tracks.labels,
        "features": encoder.spec.feature_names,
        "levels": levels,
    }
    return {key: json.dumps(value) for key, value in about.items()}
