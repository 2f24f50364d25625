"""How the CUDA kernel lays a layer out on a card: the blocks that share its weights, and how they exchange results."""

import enum
from typing import NamedTuple

from longrnn.hardware.platforms import FIRST_WITH_TF32, Card
from longrnn.kernels.backend import Request, UnavailableError

MOST_HIDDEN = 1024

_KIB = 1024
_TILE = 16
_WARPS = 8
_TURNS = 2
"""The pairs of units whose carries a thread has registers for."""
_REGISTER_BYTES = {True: 128 * _KIB, False: 144 * _KIB}
"""Of a processor's 256 KiB of registers, those that hold weights, if operands are split and if they are not."""
_SHARED_BYTES = {80: 163 * _KIB, 87: 163 * _KIB, 90: 227 * _KIB, 100: 227 * _KIB, 103: 227 * _KIB}
_LEAST_SHARED_BYTES = 99 * _KIB
"""What a block may have on each compute capability, and on all the others."""
_LEAST_LANES = 4
"""Shared memory must have room for so many, beside the low halves of split weights."""
_CLUSTER_BLOCKS = {90: 16, 100: 16, 103: 16}
_PORTABLE_CLUSTER_BLOCKS = 8
_FIRST_WITH_CLUSTERS = 90
_MOST_UNITS_OF_A_SPLIT_BLOCK = 96
_MOST_ROWS_OF_A_WARP = 96
_COUNTER_BYTES = 128
_LANE_PADDING_BYTES = 128


class Exchange(enum.IntEnum):
    """How the blocks of a group pass their results to each other, as in cu/geometry.cuh."""

    NONE = 0
    CLUSTER = 1
    CACHE = 2


class Layout(NamedTuple):
    """The macros of cu/geometry.cuh. A library is built for one of these, and for one compute capability."""

    hidden: int
    gates: int
    split: bool
    """Whether operands have a high and a low half, which gives float32's accuracy."""
    units: int
    """Those that a block owns."""
    warps: int
    exchange: Exchange
    lanes: int
    """The most that a group takes."""

    @property
    def blocks(self) -> int:
        """The blocks of a group."""
        return -(-self.hidden // self.units)

    @property
    def weight_bytes(self) -> int:
        """What a block's weights take in 16 bits, with their tiles dealt out evenly to its warps."""
        padded = self.blocks * self.units
        return 2 * self.gates * self.units * (padded + -padded % (_TILE * self.warps))

    @property
    def macros(self) -> list[str]:
        """The compiler's flags that define them."""
        return [f"-DLONGRNN_{name.upper()}={int(value)}" for name, value in self._asdict().items()]

    def efficient_lanes(self, processors: int, directions: int) -> int:
        """Count the lanes that fill a card."""
        return max(1, processors // self.blocks // directions) * self.lanes

    def scratch_bytes(self, processors: int, lanes: int, directions: int, *, backward: bool) -> int:
        """Bound the global memory through which a call's blocks exchange: two rounds of a float for each unit."""
        if self.exchange != Exchange.CACHE:
            return 0
        groups = processors // self.blocks
        lanes_at_once = min(groups * self.lanes, directions * (lanes + groups))
        mailboxes = self.blocks if backward else 1
        lane_bytes = 2 * mailboxes * (4 * self.blocks * self.units + _LANE_PADDING_BYTES)
        return groups * _COUNTER_BYTES + lanes_at_once * lane_bytes


def layout_for(request: Request, card: Card) -> Layout:
    """Choose the fewest blocks that hold a layer's weights on the chip, or raise `UnavailableError`."""
    hidden = request.hidden
    if card.capability < FIRST_WITH_TF32:
        raise UnavailableError(
            f"the CUDA kernel needs compute capability 8.0, and this card has {card.capability / 10}"
        )
    if hidden > MOST_HIDDEN:
        raise UnavailableError(f"the CUDA kernel takes up to {MOST_HIDDEN:,} units")
    most_blocks = min(card.processors, -(-hidden // _TILE))
    layouts = [layout for blocks in range(1, most_blocks + 1) if (layout := _layout_with(blocks, request, card))]
    if not layouts:
        raise UnavailableError(f"the weights of {hidden:,} units do not fit on this card's processors")
    # A step with split operands takes so long that two blocks of a cluster gain more than their exchange costs.
    halves = (layout for layout in layouts if layout.blocks == 2 and layout.exchange == Exchange.CLUSTER)
    is_slow = layouts[0].split and layouts[0].blocks == 1 and hidden > _MOST_UNITS_OF_A_SPLIT_BLOCK
    return next(halves, layouts[0]) if is_slow else layouts[0]


def _layout_with(blocks: int, request: Request, card: Card) -> Layout | None:
    """Lay a layer out on exactly so many blocks, if they have room."""
    units = _TILE * -(-request.hidden // (_TILE * blocks))
    lanes = 32 * _WARPS // (units // 2)  # with a thread for each two units of each
    layout = Layout(request.hidden, request.gates, not request.mixed, units, _WARPS, _exchange(blocks, card), lanes)
    most_bytes = _REGISTER_BYTES[layout.split]
    room = _lanes_with_room(layout, card)
    if layout.blocks != blocks or layout.weight_bytes > most_bytes or room < _LEAST_LANES:
        return None
    has_registers = not layout.split or layout.weight_bytes < most_bytes
    return layout._replace(lanes=_TURNS * lanes) if room > lanes and has_registers else layout


def _exchange(blocks: int, card: Card) -> Exchange:
    if blocks == 1:
        return Exchange.NONE
    has_clusters = card.capability >= _FIRST_WITH_CLUSTERS
    in_cluster = has_clusters and blocks <= _CLUSTER_BLOCKS.get(card.capability, _PORTABLE_CLUSTER_BLOCKS)
    return Exchange.CLUSTER if in_cluster else Exchange.CACHE


def _lanes_with_room(layout: Layout, card: Card) -> int:
    """Count the lanes that a block's shared memory surely has room for, beside the low halves of split weights."""
    buffers = 2 if layout.exchange == Exchange.CLUSTER else 1
    received = buffers * layout.blocks * layout.units
    floats = received + 2 * layout.gates * layout.units + _MOST_ROWS_OF_A_WARP * layout.warps
    shared_bytes = _SHARED_BYTES.get(card.capability, _LEAST_SHARED_BYTES) - layout.split * layout.weight_bytes
    return shared_bytes // (4 * floats + 2 * _LANE_PADDING_BYTES)
