"""A PyTorch embedding, `nn.LSTM` and linear layer as a model folder. It imports neither PyTorch nor JAX."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from longrnn.config import Architecture, Reading
from longrnn.data.encoders.alphabet import Alphabet
from longrnn.data.labels.tags import Tags
from longrnn.data.labels.tracks import Tracks
from longrnn.errors import LongRNNError, quote
from longrnn.storage import model_folder
from longrnn.system.files import require_folder_renames

Names = Sequence[str | None] | Mapping[str, int]

_RECURRENT = re.compile(r"(.*?)((?:weight|bias)_(?:ih|hh)_l(\d+)(_reverse)?)")
_UNKNOWN = re.compile(r"[<\[_]*(unk|unknown|oov)[>\]_]*", re.IGNORECASE)


def convert(module: object, out: Path, alphabet: Names, classes: Names, unknown: int | None) -> None:
    """Write a PyTorch module, or its state dict, as a tagger's model folder."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise LongRNNError(f"{out} is in use. Name a new or empty folder.")
    state = module.state_dict() if hasattr(module, "state_dict") else module
    if not isinstance(state, Mapping):
        raise LongRNNError(f"The module is {quote(module)}. Give a torch.nn.Module, or its state_dict().")
    arrays = {
        name: np.asarray(v.detach().cpu().float() if hasattr(v, "detach") else v, np.float32)
        for name, v in state.items()
    }
    tensors, (hidden, layers, both) = _recurrent(arrays)
    symbols = _listed(alphabet, "alphabet")
    tags = _listed(classes, "classes")
    if not all(isinstance(tag, str) and tag for tag in tags):
        raise LongRNNError(f"The classes are {quote(tags)}. Give a name for each output.")
    width = tensors["rnn.weight_ih_l0"].shape[1]
    table = arrays.pop(_find(arrays, (len(symbols), width), "an embedding with a row for each entry of the alphabet"))
    head = _find(arrays, (len(tags), 2 * hidden if both else hidden), "a linear layer with an output for each class")
    tensors |= {
        "head.weight": arrays.pop(head),
        "head.bias": arrays.pop(head.removesuffix("weight") + "bias", np.zeros(len(tags), np.float32)),
    }
    if arrays:
        raise LongRNNError(
            f"The module also has {quote(list(arrays))}. Only an embedding, an LSTM and a linear layer can be imported."
        )
    rows = [id for id, symbol in enumerate(symbols) if isinstance(symbol, str) and len(symbol) == 1]
    if len(rows) < len(symbols) / 2 and len(symbols) - len(rows) > 8:
        raise LongRNNError(
            f"The alphabet is {quote(symbols)}, which is mostly not single characters. A tagger reads those."
        )
    if unknown is None:
        unknown = next(
            (id for id, symbol in enumerate(symbols) if symbol is None or _UNKNOWN.fullmatch(str(symbol))), None
        )
    elif unknown not in range(len(symbols)):
        raise LongRNNError(f"The unknown id is {quote(unknown)}. It must be from 0 to {len(symbols) - 1}.")
    unknown_row = table[:1] * 0 if unknown is None else table[[unknown]]
    tensors["embedding.weight"] = np.r_[unknown_row, table[rows]]
    encoder = Alphabet(np.array([ord(str(symbols[id])) for id in rows], np.int64))
    architecture = Architecture(hidden, layers, width, bidirectional=both)
    tensors = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    require_folder_renames(out.parent, out)
    model_folder.save(
        out,
        model_folder.Stored("tag", architecture, encoder, Tracks.of(Tags.of(map(str, tags))), Reading(), tensors, {}),
    )


def _recurrent(arrays: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], tuple[int, int, bool]]:
    """Take the LSTM's arrays out, and give them with its hidden size, its layers, and whether it reads both ways."""
    matches = list(filter(None, map(_RECURRENT.fullmatch, list(arrays))))
    tensors = {f"rnn.{match[2]}": arrays.pop(match[0]) for match in matches}
    gates, hidden = tensors["rnn.weight_hh_l0"].shape if "rnn.weight_hh_l0" in tensors else (1, 0)
    if len({match[1] for match in matches}) != 1 or gates != 4 * hidden:
        raise LongRNNError("The module must have exactly one nn.LSTM, without proj_size. A GRU cannot be imported.")
    biases = {name.replace("weight", "bias"): np.zeros(gates, np.float32) for name in tensors if "weight" in name}
    return biases | tensors, (hidden, 1 + max(int(match[3]) for match in matches), any(match[4] for match in matches))


def _listed(names: Names, what: str) -> list[str | None]:
    if isinstance(names, Mapping):
        if sorted(names.values()) != list(range(len(names))):
            raise LongRNNError(f"The {what} is {quote(names)}. Its ids must count from 0 without gaps, or give a list.")
        return [name for name, _ in sorted(names.items(), key=lambda entry: entry[1])]
    given = [name for name in names if name is not None]
    if len(set(given)) < len(given):
        raise LongRNNError(f"{quote(max(given, key=given.count))} is twice in the {what}. Give each its own name.")
    return list(names)


def _find(arrays: dict[str, np.ndarray], shape: tuple[int, int], what: str) -> str:
    """Find the name of the weight that has a shape.

    If the embedding and the linear layer have one shape, the first without a bias is the embedding.
    """
    fitting = [name for name, array in arrays.items() if array.shape == shape and name.endswith("weight")]
    if not fitting:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise LongRNNError(f"The module needs {what}, of the shape {shape}. Beside its LSTM it has: {shapes}.")
    return min(fitting, key=lambda name: name.removesuffix("weight") + "bias" in arrays)
