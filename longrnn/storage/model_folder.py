"""The model folder: `model.json` and `model.safetensors`, with PyTorch's names and layouts where it has them."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike

from longrnn.config import Architecture, Data, Reading, Remembered
from longrnn.data.encoders.base import Encoder, Outputs
from longrnn.errors import LongRNNError, quote
from longrnn.own_code import Scores
from longrnn.settings import rules_of
from longrnn.storage import description, migrate
from longrnn.system.files import RUN_FILE, Json, checksum, previous_folder, replacing_folder, seal, write_json

DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
SPARE = ".spare-"
"""Begins the name of a copy inside a model folder, which stands in while a bucket's model is being replaced."""
_PLAIN_FIELDS = ("task", "training", "growth", "network", "network_args", "behaviour")
_PLAIN_NAMES = {"embedding": "embedding.weight", "output.weights": "head.weight", "output.bias": "head.bias"}
_LSTM_NAMES = {"input_weights": "weight_ih", "hidden_weights": "weight_hh", "bias": "bias_ih"}


class Shaped(Protocol):
    """An array, or only its description."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Its length along each axis."""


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
    training: Scores
    """The step that the weights are from, and their validation scores."""
    growth: float | None = None
    """A translation has at most this many positions for each of its source's, and ten more."""
    network: str | None = None
    """The name of the user's own network, for messages. Its weights are stored as they are, under their own names."""
    network_args: Mapping[str, object] = field(default_factory=dict)
    behaviour: dict[str, Sequence[float]] | None = None
    """What that network gave for fixed weights and inputs, by which an edit of its code is noticed."""


def _stored_name(name: str) -> str:
    if not (match := re.fullmatch(r"stack\.(forward|backward)\.(\d+)\.(.+)", name)):
        return _PLAIN_NAMES.get(name, name)
    return f"rnn.{_LSTM_NAMES.get(match[3], match[3])}_l{match[2]}{'_reverse' if match[1] == 'backward' else ''}"


def _flip(name: str, array: np.ndarray) -> np.ndarray:
    """PyTorch has a matrix's outputs first. The copy matters: safetensors scrambles a transposed view."""
    return np.ascontiguousarray(array if name.endswith("embedding") else array.T)


def to_tensors(params: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Give the built-in network's weights their stored names and layouts."""
    tensors = {_stored_name(name): _flip(name, np.asarray(array)) for name, array in params.items()}
    # PyTorch's LSTM has two biases and uses only their sum.
    return tensors | {name.replace("_ih", "_hh"): np.zeros_like(a) for name, a in tensors.items() if "bias_ih" in name}


def to_params(tensors: dict[str, np.ndarray], shapes: Mapping[str, Shaped]) -> dict[str, np.ndarray]:
    """Undo `to_tensors`. This empties `tensors`, and raises ValueError if they do not fit `shapes`."""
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


def params_of(path: Path, model: Stored, shapes: Mapping[str, Shaped]) -> dict[str, np.ndarray]:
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


def shape_difference(stored: Mapping[str, Shaped], wanted: Mapping[str, Shaped]) -> str | None:
    """Put in words the first way in which two sets of named arrays differ in their shapes."""
    for name in sorted(stored.keys() | wanted.keys()):
        before, now = (list(arrays[name].shape) if name in arrays else "absent" for arrays in (stored, wanted))
        if before != now:
            return f"{name} was {before} and is now {now}"
    return None


def save(path: Path, model: Stored) -> None:
    """Write a model folder, which takes the place of any other only when it is whole."""
    about, arrays = description.describe(model.encoder, model.scheme)
    with replacing_folder(path) as folder:
        try:
            safetensors.numpy.save_file(model.tensors | arrays, folder / WEIGHTS)
        except safetensors.SafetensorError as error:
            raise OSError(None, str(error), str(path)) from None
        whole = {
            **migrate.stamped({name: getattr(model, name) for name in _PLAIN_FIELDS}),
            **model.architecture.values(),
            "reading": _remembered(model.reading),
            **about,
            "weights_sha256": checksum(folder / WEIGHTS),
        }
        write_json(folder / DESCRIPTION, whole | {"description_sha256": _seal(whole)})
        shutil.copymode(folder / DESCRIPTION, folder / WEIGHTS)  # safetensors lets only the owner read


def _remembered(reading: Reading) -> dict[str, object]:
    values = reading.values()
    names = (each.name for each in reading.all_fields() if rules_of(each).remembered)
    return {name: values[name] for name in names if values[name] is not None}


def _seal(about: Json) -> str:
    """Give a checksum of all that gives the weights their meaning, since a flipped bit may leave valid JSON."""
    return seal({key: value for key, value in about.items() if key != "training" and not key.endswith("_sha256")})


def find(path: Path) -> Path:
    """Give the model folder of `path`, which is one itself or a run folder."""
    for folder in (path, path / "model", previous_folder(path / "model")):
        spares = sorted(folder.glob(f"{SPARE}*"))
        if spares and (whole := next(filter(is_whole, [folder, *spares]), None)):
            return whole
        if (folder / DESCRIPTION).is_file():
            return folder
    raise missing(str(path), is_a_run=(path / RUN_FILE).is_file(), exists=path.exists())


def missing(place: str, *, is_a_run: bool, exists: bool) -> LongRNNError:
    """Make the error for a place that has no model."""
    if is_a_run:
        return LongRNNError(f"{place} is a run that has no model yet. Run its train command again to go on.")
    problem = f"has no {DESCRIPTION}" if exists else "does not exist"
    return LongRNNError(f"{place} {problem}. Give a run folder, or the model folder inside one.")


def is_whole(folder: Path) -> bool:
    """Say whether both files are there, and belong together."""
    try:
        return json.loads((folder / DESCRIPTION).read_bytes())["weights_sha256"] == checksum(folder / WEIGHTS)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def load(folder: Path) -> Stored:
    """Read a model folder of any format."""
    about = _description(folder)
    try:
        if checksum(folder / WEIGHTS) != about["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} does not match its checksum")
        about = migrate.model(about)
        tensors = safetensors.numpy.load_file(folder / WEIGHTS)
        architecture = Architecture(**{each.name: about[each.name] for each in Architecture.fields()})
        encoder, scheme = description.restore(about, tensors)
        Data(task=about["task"])  # which refuses the task of a wing that is not there
        reading = Reading.of(**about["reading"])
        columns = {"label_column": reading.label_column, "text_column": reading.text_column}
        reading = reading.over({name: column and Remembered(column) for name, column in columns.items()})
        plain = {name: about[name] for name in _PLAIN_FIELDS}
    except (OSError, KeyError, TypeError, ValueError, LongRNNError, safetensors.SafetensorError) as error:
        raise damaged(folder, error) from None
    return Stored(architecture=architecture, encoder=encoder, scheme=scheme, reading=reading, tensors=tensors, **plain)


def _description(folder: Path) -> Json:
    try:
        about = migrate.readable(json.loads((folder / DESCRIPTION).read_bytes()), folder / DESCRIPTION)
        if about["description_sha256"] != _seal(about):
            raise ValueError(f"{DESCRIPTION} does not match its checksum")
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise damaged(folder, error) from None
    return about


def identity(folder: Path) -> str:
    """Give a digest of a model folder's weights, their meaning and their scores."""
    return checksum(folder / DESCRIPTION)


def checksums(folder: Path) -> tuple[str, str]:
    """Give the checksums of a model's weights and of their meaning. `load` checks both."""
    about = _description(folder)
    return about.get("weights_sha256", ""), about["description_sha256"]


def damaged(folder: Path, error: Exception) -> LongRNNError:
    """Make the error for a model that cannot be what was saved."""
    reason = f"{DESCRIPTION} lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
    return LongRNNError(f"The model in {folder} is damaged: {reason}. Restore it, or run its train command again.")
