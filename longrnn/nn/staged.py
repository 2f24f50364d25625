"""Cells without a kernel whose input product is taken for a whole window at once, before the loop over positions."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from longrnn.kernels.choice import portable_backend
from longrnn.nn.scan import Inputs, WindowCell, dense, fresh_carry, reset_lanes


class StagedCell(WindowCell):
    """A cell in two stages. Where the back end gains by it, both directions run as a batch in one loop."""

    def __init__(self, hidden_features: int) -> None:
        self.hidden_features = hidden_features
        self.backend = portable_backend()

    def input_stage(self, inputs: Float[Array, "*batch feature"]) -> Float[Array, "*batch gates"]:
        """The part of a step that does not depend on the carry."""
        raise NotImplementedError

    def recurrent_stage(self, carry: Any, staged: Float[Array, "lane gates"]) -> tuple[Any, Array]:
        """The rest of the step: the new carry, and the output."""
        raise NotImplementedError

    def __call__(self, carry: Any, inputs: Float[Array, "lane feature"]) -> tuple[Any, Float[Array, "lane hidden"]]:
        return self.recurrent_stage(carry, self.input_stage(inputs))

    @classmethod
    def run_directions(
        cls,
        cells: Sequence[Any],
        carries: Sequence[Any],
        inputs: Inputs,
        flags: Sequence[Any],
        *,
        reverse: bool = False,
    ) -> tuple[list[Any], Float[Array, "position lane unit"]]:
        step, carry, positions = _loop(cells, carries, inputs, flags)
        last, outputs = cells[0].backend.scan(step, carry, positions, reverse=reverse)
        return _apart(last, len(cells)), jnp.concatenate(_apart(outputs, len(cells), mirrored=True), axis=-1)

    @classmethod
    def run_blocks(
        cls, cells: Sequence[Any], carries: Sequence[Any], inputs: Inputs, flags: Sequence[Any], block: int
    ) -> tuple[list[Any], Float[Array, "position lane unit"], None]:
        step, carry, positions = _loop(cells, carries, inputs, flags)

        def run_block(carry: Any, part: Any) -> tuple[Any, Any]:
            result = cells[0].backend.scan(step, carry, part, reverse=False)
            return result[0], result

        blocks = jax.tree.map(lambda x: x.reshape(-1, block, *x.shape[1:]), positions)
        left, outputs = jax.lax.scan(run_block, carry, blocks)[1]
        outputs = _apart(jax.lax.collapse(outputs, 0, 2), len(cells), mirrored=True)
        return _apart(left, len(cells), mirrored=True), jnp.concatenate(outputs, axis=-1), None


def _loop(cells: Sequence[Any], carries: Sequence[Any], inputs: Inputs, flags: Sequence[Any]) -> tuple[Any, Any, Any]:
    """A scan's step, first carry and positions. Two directions are a batch, whose second member is mirrored."""
    features = dense(inputs)
    fresh = fresh_carry(cells[0], *features.shape[1:])
    positions = [(cell.input_stage(features), resets) for cell, resets in zip(cells, flags, strict=False)]

    def step(cell: StagedCell, carry: Any, position: tuple[Array, Array]) -> tuple[Any, Array]:
        staged, resets = position
        return cell.recurrent_stage(reset_lanes(carry, fresh, resets), staged)

    if len(cells) == 1:
        return functools.partial(step, cells[0]), carries[0], positions[0]
    both_cells, both_carries = (jax.tree.map(lambda *x: jnp.stack(x), *pair) for pair in (cells, carries))
    both_positions = jax.tree.map(lambda first, second: jnp.stack([first, second[::-1]], axis=1), *positions)
    return functools.partial(jax.vmap(step), both_cells), both_carries, both_positions


def _apart(tree: Any, directions: int, *, mirrored: bool = False) -> list[Any]:
    """Each direction's part of a loop's carry or, if `mirrored`, of what it stacked along the positions."""
    if directions == 1:
        return [tree]
    if mirrored:
        return [jax.tree.map(lambda x: x[:, 0], tree), jax.tree.map(lambda x: x[::-1, 1], tree)]
    return [jax.tree.map(lambda x: x[0], tree), jax.tree.map(lambda x: x[1], tree)]
