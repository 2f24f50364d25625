"""What a back end is: the LSTM's recurrences, the operations around them, and what they cost.

`registry.py` names the tuned ones. No caller asks which it has.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from longrnn.kernels.types import Carry, Cotangents, Leeway, Outputs, Steps, Weights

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

    @property
    def training_flops(self) -> float:
        """The operations of a large product that take as long as a position does in an update."""
        return _PASSES_IN_TRAINING * self.flops + _FLOPS_A_UNIT * self.hidden * self.directions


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


@runtime_checkable
class Backend(Protocol):
    """One way to run recurrent layers. It is hashable, since compiled programs are cached by it."""

    @property
    def name(self) -> str:
        """Its value of `--kernel`."""

    @property
    def description(self) -> str:
        """Its name, with what it was built for or with the reason why nothing faster is used."""

    @property
    def tolerance(self) -> float:
        """How far off a carry may be, relative to its size if that is above 1, and still count as right."""

    @property
    def precision(self) -> str | None:
        """JAX's name for the precision of a network's other products, or None if the device has only one."""

    @property
    def runs_gru(self) -> bool:
        """Whether its recurrences also take a GRU's weights."""

    @property
    def in_integers(self) -> bool:
        """Whether its recurrences multiply whole numbers."""

    def costs(self, workload: Workload) -> KernelCosts:
        """The memory and time that a workload takes."""

    def for_arrays(self, dtype: DTypeLike, positions: int) -> "Backend":
        """Itself, or the portable back end if it cannot take so many positions of this dtype."""

    def joins_directions(self, lanes: int) -> bool:
        """Whether a second direction in the same call would take hardly any more time."""

    def forward(
        self, weights: Weights, carry: Carry, steps: Steps, *, reverse: bool, save: bool
    ) -> tuple[Carry, Outputs, Any]:
        """The last carry, the outputs and, if `save`, what `backward` needs."""

    def in_blocks(
        self, weights: Weights, carry: Carry, steps: Steps, block: int
    ) -> tuple[Carry, Outputs, Leeway | None]:
        """The outputs, with each block's last carry and its first cell state's leeway: `[direction, block, ...]`."""

    def backward(
        self,
        weights: Weights,
        carry: Carry,
        steps: Steps,
        saved: Any,
        d_carry: Carry,
        d_outputs: Outputs,
        *,
        reverse: bool,
    ) -> Cotangents:
        """The backward recurrence, from what `forward` saved and the cotangents of its results."""

    def product(self, left: Array, right: Array) -> Array:
        """A matrix product in the cells' precision."""

    def outer(
        self, left: Float[Array, "depth direction row"], right: Float[Array, "depth direction column"]
    ) -> Float[Array, "direction row column"]:
        """Each direction's `left.T @ right`, which is how a weight matrix gets its gradient."""

    def project(
        self, values: Float[Array, "position lane unit"], weights: Float[Array, "unit output"], bias: Array
    ) -> Float[Array, "position lane output"]:
        """A linear layer, in the back end's `precision`."""

    def cross_entropy(
        self, scores: Float[Array, "*batch class"], targets: Any, weights: Any, smoothing: float
    ) -> Float[Array, ""]:
        """The weighted sum of the positions' softmax cross-entropies. A target that is no class is not scored."""

    def lookup(self, table: Float[Array, "row feature"], ids: Int[Array, "*batch"]) -> Float[Array, "*batch feature"]:
        """The rows of an embedding table, with a gradient whose bits repeat."""

    def scan(self, step: Callable[[Any, Any], Any], state: Any, positions: Any, *, reverse: bool) -> Any:
        """`lax.scan` over positions, for cells that have no kernel."""
