"""Refuse a user's network or loss that mixes positions or lanes outside the context, before it is trained.

In a sample where every position, or step of a stride, is a document of its own, nothing may pass between any two. So a
part of the sample, in another order, must give the same results as it did within the whole. In a sample of longer
documents, two windows must give the same results as one. The weights are moved off their initial values first, since a
layer that starts at zero would hide what it does later.
"""

from typing import NamedTuple, cast

import jax
import numpy as np

from longrnn.arrays import AnyArray
from longrnn.data.packing import Shape
from longrnn.data.windows import Window
from longrnn.errors import LongRNNError
from longrnn.nn.layer import Layer, looked_up
from longrnn.nn.rules import TOLERANCE, Trials, differ, judge, moved, trials
from longrnn.nn.stack import Stack
from longrnn.runtime.behaviour import sample_window
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params
from longrnn.stitch.mixing import tolerance_of
from longrnn.stitch.seam import Seam

_SAMPLE = Shape(lanes=4, window=16)
_SOME_POSITIONS = [9, 2, 14, 5, 0, 11, 7, 12]
"""Half of the sample's, so that both checks use the same two programs."""
_SOME_LANES = [3, 0, 2]

_REMEDIES = {
    "positions": (
        "Use longrnn.nn.Conv in place of nnx.Conv, call it and every Stack and Layer through context.run, and let all "
        "else treat each position by itself, whatever its place in the window."
    ),
    "lanes": (
        "Its inputs are [position, lane, ...]: a Flax layer that expects the batch first runs along the lanes. Use "
        "longrnn.nn.Conv and Stack through context.run, and normalise each position by itself, as nnx.LayerNorm does."
    ),
}
_REMEDY_FOR_A_LOSS = "Give each position's own loss. The trainer sums them, and divides by their number."


class _Results(NamedTuple):
    """What a window gives, with a row for each of its steps."""

    final: dict[str, AnyArray]
    """The scores, and the user's losses."""
    of_layers: list[AnyArray]
    leaving: Seam


class _Probe:
    """Runs a network on parts of a sample."""

    def __init__(self, network: Network, devices: Devices) -> None:
        self._network = network
        self._params = jax.jit(moved)(network.initial(0))
        self._program = devices.platform.jit(self._traced)
        self.layer_names: list[str] = []
        self.sample = sample_window(network, _SAMPLE, training=True)
        seam = network.blank_seam(_SAMPLE.lanes)
        self.tolerance = tolerance_of(self._traced, self._params, seam, self.sample, usual=TOLERANCE)

    def results(self, window: Window, seam: Seam | None = None) -> _Results:
        """Run a window, by default from blank carries."""
        seam = self._network.blank_seam(window.starts.shape[1]) if seam is None else seam
        return jax.device_get(self._program(self._params, seam, window))

    def trials_of_layers(self) -> list[tuple[str, Trials]]:
        """Try the rules on each `Layer` that the user has written, and give the results after its name."""
        names: list[str] = []

        def tried(params: Params, seam: Seam, window: Window) -> list[Trials]:
            calls = self._network.run_with_context(params, seam, window)[1].calls
            own = {id(call.layer): call for call in calls if _is_own_layer(call.layer)}.values()
            names.extend(type(call.layer).__name__ for call in own)
            return [
                trials(cast(Layer, call.layer), jax.tree.map(lambda x: x[0, 0], looked_up(call.inputs))) for call in own
            ]

        with jax.default_matmul_precision("highest"):
            results = jax.jit(tried)(self._params, self._network.blank_seam(_SAMPLE.lanes), self.sample)
        return list(zip(names, results, strict=True))

    def _traced(self, params: Params, seam: Seam, window: Window) -> _Results:
        network = self._network
        ((layer, states), _, leaving), context = network.run_with_context(params, seam, window)
        calls = context.calls
        self.layer_names = [_name_of(call.layer) for call in calls]
        final = {"network": layer(states)}
        if network.head.own_loss:
            final["loss"] = network.head.own_losses(final["network"], network.labelled(window).targets)
        final |= {f"loss {name!r}": values for name, values in context.losses.items()}
        arrays = (final, [jax.tree.leaves(call.outputs)[0] for call in calls])
        final, of_layers = jax.tree.map(lambda x: network.rows_of_steps(x, len(window.inputs)), arrays)
        return _Results(final, of_layers, leaving)


def require_no_mixing(network: Network, devices: Devices) -> None:
    """Raise `LongRNNError`, with the remedy, unless the seam is all that passes between positions, and does pass."""
    probe = _Probe(network, devices)
    for name, results in probe.trials_of_layers():
        judge(name, results, probe.tolerance)
    _require_separate_documents(probe)
    _require_carries(probe)


def _require_separate_documents(probe: _Probe) -> None:
    everywhere = np.ones_like(probe.sample.starts)
    sample = probe.sample._replace(starts=everywhere, ends=everywhere)
    whole = probe.results(sample).final

    def culprit(positions: list[int], lanes: list[int] | slice) -> str | None:
        def part(array: AnyArray) -> AnyArray:
            return array[positions][:, lanes]

        found = probe.results(jax.tree.map(part, sample)).final
        names = sorted(found, key=lambda name: name != "network")
        return next((name for name in names if differ(found[name], part(whole[name]), probe.tolerance)), None)

    if name := culprit(_SOME_POSITIONS, _SOME_LANES):
        axis = "positions" if culprit(_SOME_POSITIONS, slice(None)) else "lanes"
        raise LongRNNError(
            f"The {name} mixes {axis} outside the context, so its results would change with the window, the batch and "
            f"the number of devices. {_REMEDIES[axis] if name == 'network' else _REMEDY_FOR_A_LOSS}"
        )


def _require_carries(probe: _Probe) -> None:
    """Two windows that hand each other their carries, until all have settled, must give what one window does."""
    half = len(_SOME_POSITIONS)
    whole = probe.results(probe.sample).of_layers
    first_window = jax.tree.map(lambda x: x[:half, _SOME_LANES], probe.sample)
    second_window = jax.tree.map(lambda x: x[half:, _SOME_LANES], probe.sample)
    first = probe.results(first_window)
    for _ in range(1 + len(first.leaving.backward)):
        second = probe.results(second_window, first.leaving)  # the carries at a lane's outer edges are reset
        first = probe.results(first_window, second.leaving)
    for name, expected, *halves in zip(probe.layer_names, whole, first.of_layers, second.of_layers, strict=True):
        if differ(np.concatenate(halves), expected[:, _SOME_LANES], probe.tolerance):
            raise LongRNNError(
                f"{name} gives other results in two windows than in one, so they would change with the window. A "
                "layer's __call__ and a cell's run must begin from the carries that they are given, and return those "
                "that they end with."
            )


def _is_own_layer(layer: object) -> bool:
    return isinstance(layer, Layer) and not type(layer).__module__.startswith("longrnn.")


def _name_of(layer: object) -> str:
    if isinstance(layer, Stack):
        return f"The {type(layer).__name__} of the cell {type(layer.forward[0]).__name__}"
    return f"The layer {type(layer).__name__}"
