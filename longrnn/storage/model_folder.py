"""The model folder: `model.json` and `model.safetensors`, with PyTorch's names and layouts where it has them."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from longrnn.config import Architecture, Data, Reading, Remembered
from longrnn.data.encoders.base import Encoder, Outputs
from longrnn.errors import LongRNNError, quote
from longrnn.settings import rules_of
from longrnn.storage import description, migrate
from longrnn.system.files import RUN_FILE, checksum, previous_folder, read_versioned, replacing_folder, seal, write_json

FORMAT_VERSION = 2

DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
SPARE = ".spare-"
"""Begins the name of a copy inside a model folder, which stands in while a bucket's model is being replaced."""
_PLAIN_NAMES = {"embedding": "embedding.weight", "output.weights": "head.weight", "output.bias": "head.bias"}
_LSTM_NAMES = {"input_weights": "weight_ih", "hidden_weights": "weight_hh", "bias": "bias_ih"}


@dataclass(frozen=True)
class Stored:
    """All that a model folder holds."""

    task: str
    architecture: Architecture
    encoder: Encoder
    scheme: Outputs
    reading: Reading
    """How the training data's tables were read."""
    tensors: dict[str, np.ndarray]
    """The weights under their stored names."""
    training: dict[str, Any]
    """The step that the weights are from, and their validation scores."""
    growth: float | None = None
    """A translation has at most this many positions for each of its source's, and ten more."""
    network: str | None = None
    """The name of the user's own network, for messages. Its weights are stored as they are, under their own names."""
    behaviour: dict[str, Sequence[float]] | None = None
    """What that network gave for fixed weights and inputs, by which an edit of its code is noticed."""


def _stored_name(name: str) -> str:
    if not (match := re.fullmatch(r"stack\.(forward|backward)\.(\d+)\.(.+)", name)):
        return _PLAIN_NAMES.get(name, name)
    return f"rnn.{_LSTM_NAMES.get(match[3], match[3])}_l{match[2]}{'_reverse' if match[1] == 'backward' else ''}"


def _flip(name: str, array: np.ndarray) -> np.ndarray:
    """PyTorch has a matrix's outputs first. The copy matters: safetensors scrambles a transposed view."""
    return np.ascontiguousarray(array if name.endswith("embedding") else array.T)


def to_tensors(params: dict[str, Any]) -> dict[str, np.ndarray]:
    tensors = {_stored_name(name): _flip(name, np.asarray(array)) for name, array in params.items()}
    # PyTorch's LSTM has two biases and uses only their sum.
    return tensors | {name.replace("_ih", "_hh"): np.zeros_like(a) for name, a in tensors.items() if "bias_ih" in name}


def to_params(tensors: dict[str, np.ndarray], shapes: dict[str, Any]) -> dict[str, np.ndarray]:
    """The reverse of `to_tensors`. It empties `tensors`, and raises ValueError if they do not fit `shapes`."""
    params = {}
    for name, expected in shapes.items():
        stored = _stored_name(name)
        params[name] = _flip(name, tensors.pop(stored, np.empty(0)))
        if "bias_ih" in stored:
            params[name] = params[name] + tensors.pop(stored.replace("_ih", "_hh"), 0)
        if params[name].shape != expected.shape:
            raise ValueError(f"{stored} is missing or has the wrong shape")
    if tensors:
        raise ValueError(f"{min(tensors)} is not part of it")
    return params


def require_network(path: Path, model: Stored, network: object) -> None:
    """Refuse a model that needs the user's own network and is given none, or the reverse. Nothing is imported."""
    if model.network and network is None:
        raise LongRNNError(
            f"The model in {path} was trained with your own network, {quote(model.network)}, and stores no code. "
            "Give it again with --network."
        )
    if network is not None and not model.network:
        raise LongRNNError(f"The model in {path} has the built-in network. Drop --network.")


def params_of(path: Path, model: Stored, shapes: dict[str, Any]) -> dict[str, np.ndarray]:
    """Take a model's weights, for a network of these `shapes`. This empties its `tensors`."""
    if not model.network:
        try:
            return to_params(model.tensors, shapes)
        except ValueError as error:
            raise damaged(path, error) from None
    if difference := shape_difference(model.tensors, shapes):
        raise LongRNNError(
            f"The model in {path} was trained with {quote(model.network)}, and does not fit this network: "
            f"{difference}. Give the network as it was in training."
        )
    return {name: model.tensors.pop(name) for name in shapes}


def shape_difference(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str | None:
    """The first way in which two sets of named arrays differ in their shapes, in words."""
    for name in sorted(stored.keys() | wanted.keys()):
        before, now = (list(arrays[name].shape) if name in arrays else "absent" for arrays in (stored, wanted))
        if before != now:
            return f"{name} was {before} and is now {now}"
    return None


def save(path: Path, model: Stored) -> None:
    about, arrays = description.describe(model.encoder, model.scheme)
    with replacing_folder(path) as folder:
        try:
            safetensors.numpy.save_file(model.tensors | arrays, folder / WEIGHTS)
        except safetensors.SafetensorError as error:
            raise OSError(None, str(error), str(path)) from None
        whole = {
            "format_version": FORMAT_VERSION,
            "task": model.task,
            **({} if model.growth is None else {"growth": model.growth}),
            **({} if model.network is None else {"network": model.network}),
            **({} if model.behaviour is None else {"behaviour": model.behaviour}),
            **model.architecture.values(),
            "reading": _remembered(model.reading),
            **about,
            "training": model.training,
            "weights_sha256": checksum(folder / WEIGHTS),
        }
        write_json(folder / DESCRIPTION, whole | {"description_sha256": _seal(whole)})
        shutil.copymode(folder / DESCRIPTION, folder / WEIGHTS)  # safetensors lets only the owner read


def _remembered(reading: Reading) -> dict[str, object]:
    values = reading.values()
    names = (field.name for field in reading.all_fields() if rules_of(field).remembered)
    return {name: values[name] for name in names if values[name] is not None}


def _seal(about: dict[str, Any]) -> str:
    """A checksum of all that gives the weights their meaning, since a flipped bit may leave valid JSON."""
    return seal({key: value for key, value in about.items() if key != "training" and not key.endswith("_sha256")})


def find(path: Path) -> Path:
    """The model folder of `path`, which is one itself or a run folder."""
    for folder in (path, path / "model", previous_folder(path / "model")):
        spares = sorted(folder.glob(f"{SPARE}*"))
        if spares and (whole := next(filter(is_whole, [folder, *spares]), None)):
            return whole
        if (folder / DESCRIPTION).is_file():
            return folder
    if (path / RUN_FILE).is_file():
        raise LongRNNError(f"{path} is a run that has no model yet. Run its train command again to go on.")
    problem = f"has no {DESCRIPTION}" if path.exists() else "does not exist"
    raise LongRNNError(f"{path} {problem}. Give a run folder, or the model folder inside one.")


def is_whole(folder: Path) -> bool:
    """Say whether both files are there, and belong together."""
    try:
        return json.loads((folder / DESCRIPTION).read_bytes())["weights_sha256"] == checksum(folder / WEIGHTS)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def load(folder: Path) -> Stored:
    about = read_versioned(folder / DESCRIPTION, FORMAT_VERSION)
    try:
        if checksum(folder / WEIGHTS) != about["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} does not match its checksum")
        if about.get("description_sha256", _seal(about)) != _seal(about):
            raise ValueError(f"{DESCRIPTION} does not match its checksum")
        about = migrate.model(about)
        tensors = safetensors.numpy.load_file(folder / WEIGHTS)
        architecture = Architecture(**{f.name: about[f.name] for f in Architecture.fields() if f.name in about})
        encoder, scheme = description.restore(about, tensors)
        task = Data(task=about["task"]).task
        reading = Reading.of(**about["reading"])
        reading = reading.over({"label_column": reading.label_column and Remembered(reading.label_column)})
        parts = architecture, encoder, scheme, reading, tensors
        return Stored(
            task, *parts, about["training"], about.get("growth"), about.get("network"), about.get("behaviour")
        )
    except (OSError, KeyError, TypeError, ValueError, LongRNNError, safetensors.SafetensorError) as error:
        raise damaged(folder, error) from None


def identity(folder: Path) -> str:
    return checksum(folder / DESCRIPTION)


def damaged(folder: Path, error: Exception) -> LongRNNError:
    reason = f"{DESCRIPTION} lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
    return LongRNNError(f"The model in {folder} is damaged: {reason}. Restore it, or run its train command again.")
