"""The best legal sequence of classes, for any length.

It works on the label scheme's automaton, so a step costs O(classes) rather than O(classes squared). Scores are carried
from chunk to chunk, and the back-pointers go on a shelf. One lane of tiny steps is no work for an accelerator, so this
runs on the CPU, where XLA compiles the loop into one function.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.data.column import Column
from longrnn.data.scheme import Scheme
from longrnn.stitch.shelf import Shelf

_IMPOSSIBLE = -1e30
_CHUNK_FLOATS = 1 << 18


class Viterbi:
    def __init__(self, scheme: Scheme) -> None:
        self._leaves, enters = scheme.leaves, scheme.enters
        arcs = [np.flatnonzero(enters == state) for state in range(enters.max() + 1)]
        # Neighbouring states with equally many arcs into them are handled as one array.
        self._groups = [np.array(list(group)) for _, group in itertools.groupby(arcs, len)]
        self._outside = np.r_[0, np.full(len(arcs) - 1, _IMPOSSIBLE)].astype(np.float32)
        self.chunk = int(np.clip(_CHUNK_FLOATS // len(enters), 16, 8192))
        self._forward, self._backward = jax.jit(self._score), jax.jit(self._trace)

    def decode(
        self, log_probabilities: Column, starts: np.ndarray, scores: Callable[[int, np.ndarray], np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of classes, with the rows that they were chosen from. `starts` are where documents begin.

        `scores(position, rows)` gives what is added up along a path.
        """
        total, size = len(log_probabilities), self.chunk
        count = -(-total // size)
        pointers, classes = Shelf(count), Shelf(count)
        with jax.default_device(_host_device()):
            best = self._outside
            for index, rows in enumerate(log_probabilities.chunks(size=size)):
                # Padding is documents of one position, which makes the last real one end outside a span.
                resets = np.arange(size) >= len(rows)
                resets[starts[slice(*starts.searchsorted([index * size, (index + 1) * size]))] - index * size] = True
                padded = np.pad(scores(index * size, rows), [(0, size - len(rows)), (0, 0)])
                best, pointers[index] = self._forward(best, padded, resets)
            state = np.int32(0)
            for index in reversed(range(count)):
                state, classes[index] = self._backward(state, pointers[index])
        for index, rows in enumerate(log_probabilities.chunks(size=size)):
            yield classes[index][: len(rows)], rows

    def _score(self, best: Any, rows: Any, resets: Any) -> tuple[Any, Any]:
        def step(best: Any, position: Any) -> tuple[Any, Any]:
            row, reset = position
            before = jnp.where(reset, self._outside, best - best.max())  # relative, or long sums would lose precision
            scores = before[self._leaves] + row
            return jnp.concatenate([scores[group].max(1) for group in self._groups]), before

        rows = jnp.where(rows > 1e-10 * _IMPOSSIBLE, rows, 1e-10 * _IMPOSSIBLE)  # even NaN must give a legal path
        best, before = jax.lax.scan(step, best, (rows, resets))
        scores = before[:, self._leaves] + rows
        arcs = [jnp.asarray(g, jnp.int16)[np.arange(len(g)), scores[:, g].argmax(2)] for g in self._groups]
        return best, jnp.concatenate(arcs, axis=1)

    def _trace(self, state: Any, pointers: Any) -> tuple[Any, Any]:
        leaves = jnp.asarray(self._leaves, jnp.int32)
        return jax.lax.scan(lambda state, arcs: (leaves[arcs[state]], arcs[state]), state, pointers, reverse=True)


def _host_device() -> Any:
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS has ruled the CPU out
        return None
