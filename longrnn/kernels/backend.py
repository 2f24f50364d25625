"""What a back end is asked for, and what it says that a stack of layers costs."""

from typing import NamedTuple

_PASSES_IN_TRAINING = 3.5
"""An update's operations, in forward passes, with the look-ahead."""
_FLOPS_A_UNIT = 1500
"""The time of a unit's gates and dropout, as the operations of a large product that would take as long."""


class UnavailableError(Exception):
    """The reason why a back end cannot be used here."""


class Request(NamedTuple):
    """What a tuned back end is asked for."""

    hidden: int
    mixed: bool
    """Whether the operands of products may be rounded to 16 bits."""
    insisted: bool = False
    """Whether the user named it, so that it need not earn its place."""
    integers: bool = False
    """Whether its products may be of whole numbers, if that is faster. It then has no gradient."""
    gates: int = 4
    """4 for an LSTM, and 3 for a GRU."""


class Workload(NamedTuple):
    """A stack of recurrent layers, as far as its costs depend on it."""

    hidden: int
    layers: int
    directions: int
    flops: int
    """Of one position's forward pass through the whole network."""
    path_positions: int = 0
    """The positions that a CRF takes one after the other, for each step of the layers."""
    layer_units: int = 0
    """The outputs of all the network's `Layer`s."""

    @property
    def training_flops(self) -> float:
        """The operations of a large product that take as long as a position does in an update."""
        return _PASSES_IN_TRAINING * self.flops + _FLOPS_A_UNIT * (self.hidden * self.directions + self.layer_units)


class KernelCosts(NamedTuple):
    """What a workload takes on one device, roughly. Time is in units of one position in a full batch."""

    inference_floats: int
    """The floats for each unit and position in inference."""
    kept_floats: int
    """The floats for each unit and position that every layer keeps for the backward pass."""
    passing_floats: int
    """Those that only the layer at work needs beside them."""
    efficiency: float
    """Its share of the device's rate in a large matrix product."""
    efficient_lanes: int
    """With fewer, the device waits for weights or between steps. With more, windows are only shorter."""
    idle_lanes: float
    """A step takes as long as if it had this many more lanes."""
    training_idle_lanes: float
    """The same in an update."""
    inference_call: float
    training_call: float
    """The host's fixed time for a window."""
    remat_slowdown: float
