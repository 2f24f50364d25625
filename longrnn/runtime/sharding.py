"""This process's devices: lanes and their carries are shared out among them, and the weights are on all.

Each device runs a window function on its own lanes, under `shard_map`, since XLA cannot split the native kernel by
itself. With one device nothing is wrapped.
"""

import functools
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Lowered

from longrnn.arrays import AnyArray, Program, Tree
from longrnn.errors import LongRNNError
from longrnn.hardware import platforms
from longrnn.hardware.platforms import Footprint
from longrnn.runtime.bundle import Bundle
from longrnn.stitch.seam import Seam
from longrnn.system.units import counted

_LaneFn = Callable[..., tuple[Tree, Seam]]

_EVERYWHERE = PartitionSpec()
_LANES_FIRST = PartitionSpec("lane")
_LANES_SECOND = PartitionSpec(None, "lane")


class Devices:
    """The first `count` of this process's devices, or all. Two that compile the same programs are equal."""

    def __init__(self, count: int | None = None) -> None:
        found = jax.local_devices()
        if count and count > len(found):
            raise LongRNNError(
                f"--devices is {count}, but JAX finds {counted(len(found), f'{jax.default_backend()} device')} here. "
                "Lower it, or install the JAX that matches your accelerators."
            )
        self.all = found[:count]
        self.count = len(self.all)
        self.platform = platforms.current()
        self._mesh = Mesh(self.all, ("lane",))
        self._everywhere = NamedSharding(self._mesh, _EVERYWHERE)
        self._by_lane_axis = [NamedSharding(self._mesh, spec) for spec in (_LANES_FIRST, _LANES_SECOND)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Devices) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        return type(self), type(self.platform), *self.all

    def fill(self, lanes: int) -> int:
        """Round a number of lanes up to one that divides among the devices."""
        return lanes + -lanes % self.count

    def charged(self, footprint: Footprint) -> int:
        """The bytes of a footprint that count against `--memory`."""
        return self.platform.charged(footprint, self.count)

    def by_lane(self, window_fn: _LaneFn, *, sums: bool = False, blocks: bool = False) -> _LaneFn:
        """`window_fn(params, seam, window, *static)` on all devices.

        Its result is `[position, lane, ...]`, or scalars that `sums` over lanes. With `blocks`, its seam has an axis
        before the lanes too.
        """
        if self.count == 1:
            return window_fn

        def shared(params: Tree, seam: Seam, window: Tree, *static: int) -> tuple[Tree, Seam]:
            def own(*arguments: Tree) -> tuple[Tree, Seam]:
                result, seam = window_fn(*arguments, *static)
                return jax.tree.map(lambda x: x[None, None], result) if sums else result, seam

            # The kernel and its VJP say nothing of how they vary over devices, so that is not checked.
            result, seam = jax.shard_map(
                own,
                mesh=self._mesh,
                in_specs=(_EVERYWHERE, _LANES_FIRST, _LANES_SECOND),
                out_specs=(_LANES_SECOND, _LANES_SECOND if blocks else _LANES_FIRST),
                check_vma=False,
            )(params, seam, window)
            return jax.tree.map(lambda x: x.sum(), result) if sums else result, seam

        return shared

    def place(self, tree: Tree) -> Tree:
        """Seams and windows by lane, and anything else on every device. Shapes may stand in for arrays."""
        if self.count == 1:
            return jax.device_put(tree)
        sharding = self._sharding_of(tree)
        leaves, structure = jax.tree.flatten(tree)
        if all(getattr(leaf, "sharding", None) == sharding for leaf in leaves):
            return tree
        return jax.tree.unflatten(structure, [_put(sharding, leaf) for leaf in leaves])

    def as_argument(self, tree: Tree) -> Tree:
        """Place a tree for a program `without_placing`. One device takes the host's arrays fastest as they are."""
        return tree if self.count == 1 else self.place(tree)

    def pinned(self, tree: Tree) -> Tree:
        """Inside a program: have a result come out where `place` would put it."""
        return tree if self.count == 1 else jax.lax.with_sharding_constraint(tree, self._sharding_of(tree))

    def jit(self, fn: Callable[..., Tree], *, bundling: bool = True, **options: object) -> Program:
        """`jax.jit`, for positional arguments that may be anywhere. Every program of a run is made here.

        With `bundling`, windows are taken to come from the host, and each is sent to several devices as one array.
        """

        @functools.wraps(fn)
        def unbundling(*arguments: Tree) -> Tree:
            return fn(*(self._unbundled(value) if isinstance(value, Bundle) else value for value in arguments))

        if self.count == 1:
            return self.platform.jit(fn, **options)
        program = self.platform.jit(unbundling, **options)
        if not self.platform.queues_for_several_devices:
            program = _Synchronous(program)
        return _Placing(program, self, bundling)

    def without_placing(self, program: Program) -> Program:
        """Give a program of `jit` for arguments that are in place already, which saves the host checking each."""
        return program.jitted if isinstance(program, _Placing) else program

    def _sharding_of(self, tree: Tree) -> NamedSharding:
        axis = _lane_axis(tree)
        return self._everywhere if axis is None else self._by_lane_axis[axis]

    def _unbundled(self, bundle: Bundle) -> Tree:
        return jax.shard_map(Bundle.unpacked, mesh=self._mesh, in_specs=_LANES_FIRST, out_specs=_LANES_SECOND)(bundle)


def _lane_axis(tree: object) -> int | None:
    """The axis along which a tree's arrays are shared out, which its type declares. Other trees are on every device."""
    return getattr(tree, "lane_axis", None)


def _put(sharding: NamedSharding, array: AnyArray | jax.ShapeDtypeStruct) -> AnyArray | jax.ShapeDtypeStruct:
    """`jax.device_put`, which is slow to find that an array is in place, and slower than need be from the host."""
    if isinstance(array, np.ndarray | np.generic):
        return jax.make_array_from_callback(array.shape, sharding, np.asarray(array).__getitem__)
    if isinstance(array, jax.ShapeDtypeStruct):
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding)
    return array if getattr(array, "sharding", None) == sharding else jax.device_put(array, sharding)


class _Synchronous:
    """Returns only when the program has ended on all devices."""

    def __init__(self, jitted: Program) -> None:
        self._jitted = jitted

    def __call__(self, *arguments: Tree) -> Tree:
        return jax.block_until_ready(self._jitted(*arguments))

    def lower(self, *arguments: Tree) -> Lowered:
        return self._jitted.lower(*arguments)


class _Placing:
    """Places its arguments, so that the program that the plan verified is the one that runs, wherever they were."""

    def __init__(self, jitted: Program, devices: Devices, bundling: bool) -> None:
        self.jitted = jitted
        self._devices = devices
        self._bundling = bundling

    def __call__(self, *arguments: Tree) -> Tree:
        return self.jitted(*self._placed(arguments))

    def lower(self, *arguments: Tree) -> Lowered:
        return self.jitted.lower(*self._placed(arguments))

    def _placed(self, arguments: tuple[Tree, ...]) -> list[Tree]:
        """Whole numbers are static."""
        return [value if isinstance(value, int) else self._devices.place(self._bundled(value)) for value in arguments]

    def _bundled(self, value: Tree) -> Tree:
        return (self._bundling and _lane_axis(value) == 1 and Bundle.of(value, self._devices.count)) or value
