"""Which carries of a window function depend on which, and the sweeps that follow from that.

A sweep runs in one direction, and can settle a carry of that direction once all that it needs of the other direction
is settled. Cotangents flow against their carries, and need those of the carries that depend on them. The dependence is
read from the function's traced program, so it holds for any mix of layers.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import jax
from jax.interpreters.partial_eval import dce_jaxpr

from longrnn.arrays import Tree
from longrnn.errors import LongRNNError
from longrnn.stitch.seam import BACKWARD, FORWARD, Carries, Seam

WindowFn = Callable[[Tree, Seam, Tree], tuple[Tree, Seam]]
"""`window_fn(params, seam, window) -> (result, seam)`."""


class Place(NamedTuple):
    """Where a carry stands in a seam."""

    side: int
    layer: int


Relation = Mapping[Place, set[Place]]


class Sweep(NamedTuple):
    """A pass along the direction `side`, for the carries whose bits are set in `mask`."""

    side: int
    mask: int


class Order(NamedTuple):
    """The sweeps that settle a window function's seams."""

    states: list[Sweep]
    """These settle the carries of their own side. The last runs right to left, and has every backward carry."""
    cotangents: list[Sweep]
    """These settle the cotangents of the other side's carries. The first runs left to right."""

    @classmethod
    def of(cls, window_fn: WindowFn, params: Tree, seam: Seam, window: Tree) -> Self:
        """Find the order by tracing the function. Shapes may stand in for arrays."""
        needs = _dependence(window_fn, params, seam, window) if seam.backward else {}
        needed_by = {place: {other for other in needs if place in needs[other]} for place in needs}
        states = _chain(needs, BACKWARD, len(seam.backward))
        # The last sweep, which adds up the gradient, may run either way. It needs the cotangents of its own side.
        choices = (_against(_chain(needed_by, side, len(seam[side]))) for side in (BACKWARD, FORWARD))
        return cls(states, min(choices, key=len))

    @property
    def last_side(self) -> int:
        """The direction of the sweep that adds up the gradient."""
        return 1 - self.cotangents[-1].side


def selected(carries: Carries, mask: int) -> Carries:
    """One side of a seam, with None for each carry that is not in the mask."""
    return tuple(carry if mask >> layer & 1 else None for layer, carry in enumerate(carries))


def overlaid(carries: Carries, some: Carries) -> Carries:
    """One side of a seam, with those carries replaced that `some` has."""
    return tuple(carry if new is None else new for carry, new in zip(carries, some, strict=True))


def _chain(needs: Relation, side: int, count: int) -> list[Sweep]:
    """The fewest alternating sweeps whose last has all `count` carries of `side`, each with no more than it must."""
    sweeps: list[Sweep] = []
    places = {Place(side, layer) for layer in range(count)}
    while places:
        sweeps.insert(0, Sweep(side, sum(1 << place.layer for place in places)))
        side = 1 - side
        places = {other for place in places for other in needs.get(place, ()) if other.side == side}
    return sweeps


def _against(sweeps: list[Sweep]) -> list[Sweep]:
    """The same sweeps for cotangents. One from left to right comes first, which also settles the forward carries."""
    turned = [Sweep(1 - side, mask) for side, mask in sweeps]
    return turned if turned and turned[0].side == FORWARD else [Sweep(FORWARD, 0), *turned]


def _dependence(window_fn: WindowFn, params: Tree, seam: Seam, window: Tree) -> Relation:
    """For each carry, all the others that it depends on, directly or not."""
    places = [Place(side, layer) for side, carries in enumerate(seam) for layer in range(len(carries))]
    owners = [place for place in places for _ in jax.tree.leaves(seam[place.side][place.layer])]
    program = jax.make_jaxpr(lambda seam, params, window: window_fn(params, seam, window)[1])(seam, params, window)
    if len(program.out_avals) != len(owners):
        raise LongRNNError("The seam that the window function gives is not shaped like the one that it takes.")
    direct = {}
    for place in places:
        _, used = dce_jaxpr(program.jaxpr, [owner == place for owner in owners])
        direct[place] = {owner for owner, is_used in zip(owners, used, strict=False) if is_used} - {place}
    return _closure(_without_cycles(direct, uneven=len(seam.forward) != len(seam.backward)))


def _without_cycles(direct: Relation, *, uneven: bool) -> Relation:
    """Carries seem to depend on each other if one opaque call gives them, as a kernel does both directions of a layer.

    Among those, each is taken to depend only on the ones of lower layers.
    """
    reach = _closure(direct)
    acyclic = {}
    for place, others in direct.items():
        mutual = {other for other in reach[place] if place in reach[other]} - {place}
        if uneven and len(mutual) > 1 and any(other.side != place.side for other in mutual):
            raise LongRNNError(
                "The order of this seam's carries cannot be traced, and its two sides differ in length. Give both a "
                "carry for each layer, lowest first, with () where a layer has none."
            )
        acyclic[place] = (others - mutual) | {other for other in mutual if other.layer < place.layer}
    return acyclic


def _closure(relation: Relation) -> Relation:
    """What each carry depends on, directly or not, by Warshall's algorithm."""
    reach = {place: set(others) for place, others in relation.items()}
    for via, others in itertools.product(reach, reach.values()):
        if via in others:
            others |= reach[via]
    return reach
