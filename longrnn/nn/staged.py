"""Cells without a kernel whose input product is taken for a whole window at once, before the loop over positions."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from longrnn.arrays import Tree
from longrnn.kernels.choice import portable_backend
from longrnn.nn.remat import BlockFn, recorded
from longrnn.nn.scan import Directions, LayerResults, WindowCell, dense, fresh_carry, reset_lanes


class StagedCell(WindowCell):
    """A cell in two stages. Where the back end gains by it, both directions run as a batch in one loop."""

    def __init__(self, hidden_features: int) -> None:
        self.hidden_features = hidden_features
        self.backend = portable_backend()

    def input_stage(self, inputs: Float[Array, "*batch feature"]) -> Float[Array, "*batch gates"]:
        """The part of a step that does not depend on the carry."""
        raise NotImplementedError

    def recurrent_stage(self, carry: Tree, staged: Float[Array, "lane gates"]) -> tuple[Tree, Array]:
        """The rest of the step: the new carry, and the output."""
        raise NotImplementedError

    def __call__(self, carry: Tree, inputs: Float[Array, "lane feature"]) -> tuple[Tree, Float[Array, "lane hidden"]]:
        return self.recurrent_stage(carry, self.input_stage(inputs))

    @classmethod
    def run_directions(cls, layer: Directions) -> LayerResults:
        step, carry, positions = _loop(layer)
        scan = functools.partial(layer.cells[0].backend.scan, step, reverse=layer.reverse)
        count = len(layer.cells)
        if layer.block:
            left, outputs = recorded(scan, carry, positions, layer.block)
            parts = _apart(outputs, count, mirrored=True)
            return LayerResults(_apart(left, count, mirrored=True), jnp.concatenate(parts, axis=-1))
        last, outputs = scan(carry, positions)
        return LayerResults(_apart(last, count), jnp.concatenate(_apart(outputs, count, mirrored=True), axis=-1))


def _loop(layer: Directions) -> tuple[BlockFn, Tree, Tree]:
    """A scan's step, first carry and positions. Two directions are a batch, whose second member is mirrored."""
    cells = layer.cells
    features = dense(layer.inputs)
    fresh = fresh_carry(cells[0], *features.shape[1:])
    positions = [(cell.input_stage(features), resets) for cell, resets in zip(cells, layer.resets, strict=True)]

    def step(cell: StagedCell, carry: Tree, position: tuple[Array, Array]) -> tuple[Tree, Array]:
        staged, resets = position
        return cell.recurrent_stage(reset_lanes(carry, fresh, resets), staged)

    if len(cells) == 1:
        return functools.partial(step, cells[0]), layer.carries[0], positions[0]
    both_cells, both_carries = (jax.tree.map(lambda *x: jnp.stack(x), *pair) for pair in (cells, layer.carries))
    both_positions = jax.tree.map(lambda first, second: jnp.stack([first, second[::-1]], axis=1), *positions)
    return functools.partial(jax.vmap(step), both_cells), both_carries, both_positions


def _apart(tree: Tree, directions: int, *, mirrored: bool = False) -> list[Tree]:
    """Each direction's part of a loop's carry or, if `mirrored`, of what it stacked along the positions."""
    if directions == 1:
        return [tree]
    if mirrored:
        return [jax.tree.map(lambda x: x[:, 0], tree), jax.tree.map(lambda x: x[::-1, 1], tree)]
    return [jax.tree.map(lambda x: x[0], tree), jax.tree.map(lambda x: x[1], tree)]
