"""The weights that a run starts from: random ones, then an earlier model's, then word vectors."""

import functools
import logging
from collections.abc import Container, Hashable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from longrnn.data.dataset import Dataset
from longrnn.data.encoders.alphabet import UNKNOWN
from longrnn.data.encoders.base import Encoder, Outputs, keys_of
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError, quote
from longrnn.files.vectors import read_vectors
from longrnn.runtime.structure import Params, Structure
from longrnn.storage import model_folder
from longrnn.system.column import Column
from longrnn.training.learner import Learner

log = logging.getLogger(__name__)


class Start:
    """Makes a run's first weights."""

    def __init__(self, task: Learner, base: model_folder.Stored | None) -> None:
        self._task = task
        self._base = base
        if base:
            model_folder.require_network(Path(str(task.config.start.init_from)), base, task.config.own.network)
        self.vectors = functools.cache(self._read_vectors)
        """Call this before planning a new run, so that the file's faults show and its memory counts."""

    @functools.cached_property
    def _tables(self) -> dict[str, Sequence[Hashable]]:
        return _tables(self._task.data.encoder, self._task.data.scheme, self._task.network.shapes)

    def _read_vectors(self) -> dict[Hashable, np.ndarray]:
        """Read the word vectors of the symbols that the earlier model lacks."""
        if not (path := self._task.config.start.vectors):
            return {}
        words = {key for keys in self._tables.values() for key in keys if isinstance(key, str)}
        if self._base:
            words.difference_update(*_tables(self._base.encoder, self._base.scheme, self._tables).values())
        found = read_vectors(Path(path), words | {word.lower() for word in words}, quiet=False)
        # Sorted, since the last bits of their scale depend on the order.
        spellings = ((word, word if word in found else word.lower()) for word in sorted(words))
        vectors: dict[Hashable, np.ndarray] = {word: found[spelt] for word, spelt in spellings if spelt in found}
        if not vectors:
            raise LongRNNError(f"{path} has a vector for none of the {len(words):,} symbols. Is --unit right?")
        log.info(f"{path} has vectors for {len(vectors):,} of {len(words):,} symbols.")
        return vectors

    def params(self) -> Params:
        """Make the weights. Call it once only, since it uses up the earlier model's."""
        params = self._task.initial_params()
        vectors = self.vectors()
        if not (self._base or vectors):
            return params
        params = jax.tree.map(np.array, params)
        if self._base:
            (self._inherit_own if self._base.network else self._inherit)(params, self._base)
            params = self._task.inherited_params(params)
        if vectors:
            # The other rows, the weights that read them and the learning rate all suit entries of size 1.
            scale = float(np.sqrt(np.mean(np.square(list(vectors.values()))))) or 1
            for name, keys in self._tables.items():
                for row, key in enumerate(keys):
                    if key in vectors:
                        params[name][row] = vectors[key] / scale
        return jax.tree.map(jax.numpy.array, params)

    def _inherit_own(self, params: Params, base: model_folder.Stored) -> None:
        """Take the weights of the same names and shapes. Along an axis of ids or classes, each keeps its own row."""
        data = self._task.data
        same_task = base.task == self._task.config.data.task
        meanings = {
            "ids": (data.encoder.spec.keys, base.encoder.spec.keys),
            "classes": (keys_of(data.scheme.classes), keys_of(base.scheme.classes) if same_task else ()),
        }
        changed = {size: keys for size, keys in meanings.items() if list(keys[0]) != list(keys[1])}
        grown = {size: self._shapes_with_one_more(size) for size in changed}
        fresh = []
        for name, array in params.items():
            old = base.tensors.get(name, np.empty((0,) * (array.ndim + 1)))
            axes = []
            for axis, (new, was) in enumerate(zip(array.shape, old.shape, strict=False)):
                sizes = [size for size, shapes in grown.items() if shapes[name].shape[axis] != new]
                keys, old_keys = changed[sizes[0]] if sizes else (range(new), range(new))
                axes.append(_matching_rows(keys, old_keys) if (len(keys), len(old_keys)) == (new, was) else ([], []))
            if old.ndim == array.ndim and all(rows for rows, _ in axes):
                array[np.ix_(*(rows for rows, _ in axes))] = old[np.ix_(*(rows for _, rows in axes))]
            else:
                fresh.append(name)
        _report(self._task.config.start.init_from, list(params), fresh, list(base.tensors))

    def _shapes_with_one_more(self, size: str) -> Params:
        """The shapes of the user's network if one of its `Sizes` were larger, which show the axes that follow that."""
        network = self._task.network
        sizes = network.sizes._replace(**{size: getattr(network.sizes, size) + 1})
        return Structure(functools.partial(network.own, sizes), "portable", "float32").shapes

    def _inherit(self, params: Params, base: model_folder.Stored) -> None:
        data = self._task.data
        old = model_folder.to_params(base.tensors, self._task.network.of_stored(base).shapes)
        old_tables = _tables(base.encoder, base.scheme, old)
        for name in old.keys() & params.keys():
            if name in self._tables:
                _copy_rows(params[name], self._tables[name], old[name], old_tables[name])
            elif name.startswith("output.") and base.task != self._task.config.data.task:
                continue
            elif name in ("output.weights", "output.details", "output.bias"):
                if name == "output.bias":  # a new class starts as unlikely as the least likely old one
                    params[name][:] = old[name].min()
                _copy_rows(params[name].T, keys_of(data.scheme.classes), old[name].T, keys_of(base.scheme.classes))
            else:  # a language model's upper layers have no weights for the backward direction, and ignore it at first
                params[name][: len(old[name])] = old[name]
                params[name][len(old[name]) :] = 0
        if base.task != self._task.config.data.task and base.architecture.ngrams > 1:
            _copy_ngrams(params["embedding"], data, old["embedding"], base.encoder)


def _report(path: str | None, names: list[str], fresh: list[str], old_names: list[str]) -> None:
    """List the weights that start afresh and those that have no place, and refuse a model that has given none."""
    if len(fresh) == len(names):
        raise LongRNNError(
            f"--init-from {path} has no weight of a name and a shape that this network has. It has "
            f"{quote(old_names)}, and this has {quote(names)}. Give the parts that they share the same names."
        )
    if fresh:
        log.warning(
            f"Weights that start afresh, since --init-from has none of their shape and use: {', '.join(fresh)}."
        )
    if unused := [name for name in old_names if name not in names]:
        log.warning(f"Weights of --init-from that this network has no name for: {', '.join(unused)}.")


def _tables(encoder: Encoder, scheme: Outputs, names: Container[str]) -> dict[str, Sequence[Hashable]]:
    """Say what each row of each embedding stands for."""
    tables = {"embedding": encoder.spec.keys, "target_embedding": keys_of(scheme.classes)}
    return {name: keys for name, keys in tables.items() if name in names and keys}


def _copy_ngrams(new: np.ndarray, data: Dataset[Any, Any], old: np.ndarray, vocabulary: Any) -> None:
    """A language model hashes its n-grams from other codes than a tagger does, so only the text can pair them."""
    text = RawCorpus()
    ids = np.r_[UNKNOWN, vocabulary.ids("".join(data.encoder.spec.symbols[1:]))]
    text.content = Column(ids.dtype)
    text.offsets = data.train.offsets
    for inputs in data.train.inputs.chunks():
        text.content.append(ids[inputs[:, 0]])
    rows = np.zeros(len(new), int)
    for ours, theirs in zip(data.train.inputs.chunks(), vocabulary.encode(text), strict=True):
        rows[ours[:, 1:]] = theirs[:, 1:]
    rows[data.encoder.unknown_ids] = UNKNOWN  # they have their rows already
    new[rows != UNKNOWN] = old[rows[rows != UNKNOWN]]


def _copy_rows(new: np.ndarray, keys: Sequence[Hashable], old: np.ndarray, old_keys: Sequence[Hashable]) -> None:
    rows, old_rows = _matching_rows(keys, old_keys)
    new[rows] = old[old_rows]


def _matching_rows(keys: Sequence[Hashable], old_keys: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    """Give the new and the old index of each key that both have."""
    places = {key: row for row, key in enumerate(old_keys)}
    rows = [row for row, key in enumerate(keys) if key in places]
    return rows, [places[keys[row]] for row in rows]
