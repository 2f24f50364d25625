"""The weights that a run starts from: random ones, then an earlier model's, then word vectors."""

import logging
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from longrnn.data.alphabet import Alphabet
from longrnn.data.vocabulary import Vocabulary
from longrnn.errors import LongRNNError
from longrnn.formats.vectors import read_vectors
from longrnn.inference import store
from longrnn.nn.network import Params, network_of
from longrnn.training.task import Task

log = logging.getLogger(__name__)


class Start:
    """Files are read when this is made, so that their faults show, and their memory counts, before the plan."""

    def __init__(self, task: Task, base: store.Stored | None) -> None:
        self._task, self._base, self._vectors = task, base, dict[Hashable, np.ndarray]()
        self._tables = _tables(task.data.encoder, task.data.scheme, task.network.shapes)
        if path := task.config.start.vectors:
            old = (
                {key for keys in _tables(base.encoder, base.scheme, self._tables).values() for key in keys}
                if base
                else ()
            )
            words = {key for keys in self._tables.values() for key in keys if isinstance(key, str) and key not in old}
            found = read_vectors(Path(path), words | {word.lower() for word in words})
            self._vectors = {
                w: found[w if w in found else w.lower()] for w in sorted(words) if w in found or w.lower() in found
            }
            if not self._vectors:
                raise LongRNNError(f"{path} has a vector for none of the {len(words):,} symbols. Is --unit right?")
            log.info(f"{path} has vectors for {len(self._vectors):,} of {len(words):,} symbols.")

    def params(self) -> Params:
        """Once only, since it uses up the earlier model's weights."""
        params = self._task.network.initial(self._task.config.optimiser.seed)
        if not (self._base or self._vectors):
            return params
        params = jax.tree.map(np.array, params)
        if self._base:
            self._inherit(params, self._base)
        if self._vectors:
            # The other rows, the weights that read them and the learning rate all suit entries of size 1.
            scale = float(np.sqrt(np.mean(np.square(list(self._vectors.values()))))) or 1
            for name, keys in self._tables.items():
                for row, key in enumerate(keys):
                    if key in self._vectors:
                        params[name][row] = self._vectors[key] / scale
        return jax.tree.map(jax.numpy.array, params)

    def _inherit(self, params: Params, base: store.Stored) -> None:
        data, old = self._task.data, store.to_params(base.tensors, network_of(base).shapes)
        old_tables = _tables(base.encoder, base.scheme, old)
        for name in old.keys() & params.keys():
            if name in self._tables:
                _copy_rows(params[name], self._tables[name], old[name], old_tables[name])
            elif name.startswith("output.") and base.task != self._task.config.data.task:
                continue
            elif name in ("output.weights", "output.bias"):
                if name == "output.bias":  # a new class starts as unlikely as the least likely old one
                    params[name][:] = old[name].min()
                _copy_rows(params[name].T, _classes(data.scheme), old[name].T, _classes(base.scheme))
            else:  # a language model's upper layers have no weights for the backward direction, and ignore it at first
                params[name][: len(old[name])], params[name][len(old[name]) :] = old[name], 0


def _tables(encoder: Any, scheme: Any, names: Any) -> dict[str, list[Hashable]]:
    """What each row of each embedding stands for."""
    sides = {"embedding": encoder, "target_embedding": scheme}
    return {name: _rows(side) for name, side in sides.items() if name in names and isinstance(side, Alphabet)}


def _rows(alphabet: Alphabet) -> list[Hashable]:
    symbols = [("reserved", id) if symbol is None else symbol for id, symbol in enumerate(alphabet.symbols)]
    unknowns = [("unknown", length) for length in range(1, alphabet.order)]
    return [*symbols, *unknowns, *((type(alphabet).__name__, bucket) for bucket in alphabet.ngrams.tolist())]


def _classes(scheme: Any) -> list[Hashable]:
    return _rows(scheme)[: len(scheme.classes)] if isinstance(scheme, Vocabulary) else scheme.classes


def _copy_rows(new: np.ndarray, keys: Sequence[Hashable], old: np.ndarray, old_keys: Sequence[Hashable]) -> None:
    places = {key: row for row, key in enumerate(old_keys)}
    rows = [row for row, key in enumerate(keys) if key in places]
    new[rows] = old[[places[keys[row]] for row in rows]]
