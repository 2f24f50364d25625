"""The kinds of device. Each says how its memory is counted and how programs are best compiled for it.

Callers state what they need as a `Footprint`, and never ask which platform they have.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jax.stages import Compiled

from longrnn.arrays import Program, Tree
from longrnn.config import Dtype, Kernel
from longrnn.hardware import cuda_driver, gpu_pool
from longrnn.hardware.fusions import scratch_bytes
from longrnn.system import allocator, host
from longrnn.system.units import GIB, MIB, format_size

T = TypeVar("T")

FIRST_WITH_TF32 = 80
"""The compute capability from which tensor cores take TF32 and bfloat16."""


class Footprint(NamedTuple):
    """The bytes that something takes on each of a process's devices, and on its host."""

    device: int = 0
    host: int = 0


class Card(NamedTuple):
    """A GPU, as far as building and checking a kernel depend on it."""

    name: str
    capability: int
    """Its compute capability: 90 for 9.0."""
    processors: int
    driver: int | None
    ordinal: int
    ffi_platform: str = "CUDA"


class Platform(ABC):
    """What differs between a CPU, a GPU and a TPU, apart from the LSTM's back end."""

    name: str
    loops_are_cheap: bool
    """Whether a step of a compiled loop costs next to nothing. If not, programs take forms with few steps."""
    matmul_precision: str | None = None
    """What makes float32 products keep all their bits, if they do not by themselves."""
    compiles_side_by_side: bool = False
    """Whether several programs may be compiled at once, since the host's memory is not what `--memory` bounds."""
    queues_for_several_devices: bool = True
    """Whether a program on several devices may be started before the last one has ended."""
    reserve_bytes: int = 0
    """What its runtime may take on a device beyond the programs' buffers."""
    useful_inference_bytes: int
    """More memory than this makes inference hardly faster, and would only be taken from other work."""
    probe_size: int
    """The side of a matrix whose square shows the device's rate within milliseconds."""
    usual_rate: float
    """Operations a second in a large product on a usual one, for choices that must not depend on a timing."""
    cheap_spill_bytes: int = 0
    """Outputs up to this size go through scratch space sooner than they are computed again."""
    shard_bytes: int
    """The size of a shard of the training data, if the budget allows it."""

    @abstractmethod
    def charged(self, footprint: Footprint, devices: int) -> int:
        """The bytes of a footprint that count against `--memory`."""

    @abstractmethod
    def device_bytes(self) -> int:
        """What this process holds on a device now, apart from the host's memory."""

    @abstractmethod
    def usable_bytes(self) -> int | None:
        """The most that this process could be charged with now, or None if the device does not say."""

    def obtainable_bytes(self) -> int | None:
        """The most that a new command could be charged with, if this process ended."""
        return self.usable_bytes()

    def spare_host_bytes(self) -> float:
        """How much more of the host's memory may be taken, apart from any limit that `--memory` sets."""
        return host.free_bytes()

    def budget_warning(self, memory: int) -> str | None:
        """Why `--memory` cannot have its full effect in this process, if it cannot."""
        return None

    def kernel_for_estimates(self, kernel: Kernel) -> Kernel:
        """The `--kernel` under which to weigh other hidden sizes, without building anything for each."""
        return kernel

    def training_dtype(self, asked: Dtype) -> Dtype:
        """The precision that `--dtype` stands for in training: `auto` is `mixed` where that is known to be faster."""
        return "float32" if asked == "auto" else asked

    def compiler_options(self) -> dict[str, bool]:
        """XLA's options for the package's own programs."""
        return {}

    def jit(self, fn: Callable[..., Tree], **options: Any) -> Program:
        """`jax.jit`, such that float32 products are exact and the bits repeat, with no setting of the whole process."""

        @functools.wraps(fn)
        def at_full_precision(*arguments: Tree) -> Tree:
            with jax.default_matmul_precision(self.matmul_precision):
                return fn(*arguments)

        return jax.jit(at_full_precision, compiler_options=self.compiler_options() or None, **options)

    def scratch_bytes(self, compiled: Compiled) -> int:
        """What a compiled program takes beyond XLA's analysis of it."""
        return 0

    def pool_bytes(self, work: int, spare: int) -> int:
        """The host memory worth keeping for reuse by programs of `work` bytes, if `spare` allows it."""
        return 0

    def retention(self) -> allocator.Retention:
        """Say how much of the memory that programs have freed may still count against `--memory`."""
        return allocator.Retention()

    def saves_a_copy(self, weight_bytes: int) -> bool:
        """Whether weights of this size are saved in the background from a copy, and not between steps."""
        return True

    @abstractmethod
    def apply_if(self, condition: jax.Array, change: Callable[[T], T], tree: T) -> T:
        """Inside a program: `change(tree)` if `condition` holds, and otherwise `tree`."""

    def norm(self, tree: Tree) -> jax.Array:
        """Inside a program: the Euclidean norm of all the arrays together."""
        return optax.tree.norm(tree)

    def cleared(self, tree: T, count: jax.Array) -> T:
        """Inside a program: zeros in the memory of arrays that it has read. `count` is never negative."""
        return optax.tree.zeros_like(tree)

    def materialised(self, make: Callable[[], T], count: jax.Array) -> T:
        """Inside a program: what `make` gives, not fused into what reads it. `count` is never negative."""
        return jax.lax.optimization_barrier(make())


class Cpu(Platform):
    """The devices and the host share one memory, and `--memory` bounds the whole process's resident size."""

    name = "CPU"
    loops_are_cheap = True
    # XLA may have only one thread for each device. Behind 32 queued programs, a launch holds one while it waits. A
    # device then has no thread with which to join a collective, and the queue never moves again.
    queues_for_several_devices = False
    probe_size = 512
    usual_rate = 1e11
    cheap_spill_bytes = GIB
    shard_bytes = 4 * MIB

    def __init__(self) -> None:
        # Each thread needs lanes of its own, and long ones, or repairs would take what the threads gain.
        self.useful_inference_bytes = 200 * MIB * min(max(2, host.thread_count()), 20)

    def charged(self, footprint: Footprint, devices: int) -> int:
        return devices * footprint.device + footprint.host

    def device_bytes(self) -> int:
        return 0

    def usable_bytes(self) -> int:
        return host.usable_bytes()

    def spare_host_bytes(self) -> float:
        return math.inf  # the budget covers it

    def scratch_bytes(self, compiled: Compiled) -> int:
        return scratch_bytes(compiled.as_text() or "")

    def pool_bytes(self, work: int, spare: int) -> int:
        return allocator.pool_bytes(work, spare)

    def retention(self) -> allocator.Retention:
        return allocator.retention()

    def saves_a_copy(self, weight_bytes: int) -> bool:
        return weight_bytes <= 16 * MIB

    def apply_if(self, condition: jax.Array, change: Callable[[T], T], tree: T) -> T:
        return jax.lax.cond(condition, change, lambda same: same, tree)  # a select would copy the tree three times

    def materialised(self, make: Callable[[], T], count: jax.Array) -> T:
        # This compiler fuses across a barrier, but not across a branch.
        traced = jax.jit(make)
        return jax.lax.cond(count >= 0, traced, lambda: jax.tree.map(jnp.zeros_like, traced.eval_shape()))


class Accelerator(Platform):
    """A TPU, or any other device with a memory of its own, which `--memory` bounds."""

    loops_are_cheap = False
    matmul_precision = "highest"  # or a GPU would round the operands to TF32, and a TPU to bfloat16
    compiles_side_by_side = True
    reserve_bytes = 80 * MIB
    useful_inference_bytes = 32 * GIB
    probe_size = 2048
    usual_rate = 5e13
    shard_bytes = 128 * MIB

    def __init__(self, device: jax.Device) -> None:
        self.name = device.platform.upper()
        self._device = device

    def charged(self, footprint: Footprint, devices: int) -> int:
        return footprint.device

    def device_bytes(self) -> int:
        if (in_use := self._statistics().get("bytes_in_use")) is not None:
            return in_use
        shards = (shard for array in jax.live_arrays() for shard in array.addressable_shards)
        return sum(shard.data.nbytes for shard in shards if shard.device == self._device)

    def usable_bytes(self) -> int | None:
        return self._statistics().get("bytes_limit")

    def apply_if(self, condition: jax.Array, change: Callable[[T], T], tree: T) -> T:
        return optax.tree.where(condition, change(tree), tree)  # a branch would make the host wait for the condition

    def norm(self, tree: Tree) -> jax.Array:
        return jnp.linalg.norm(ravel_pytree(tree)[0])  # one reduction, and not one launch for each array

    def cleared(self, tree: T, count: jax.Array) -> T:
        # XLA cannot see that these are constants, so it writes them in the kernels that read the arrays anyway.
        return jax.tree.map(lambda array: jnp.where(count < 0, array, 0), tree)

    def _statistics(self) -> dict[str, int]:
        return self._device.memory_stats() or {}


class Gpu(Accelerator):
    """An NVIDIA card. JAX allocates from a pool on it, and other processes may hold the rest."""

    def card(self) -> Card:
        device = self._device
        capability = int(device.compute_capability.replace(".", ""))
        return Card(device.device_kind, capability, device.core_count, cuda_driver.version(), device.local_hardware_id)

    def device_bytes(self) -> int:
        return super().device_bytes() + gpu_pool.CONTEXT_BYTES

    def usable_bytes(self) -> int | None:
        limits = [limit for limit in (self._pool_limit(), self.obtainable_bytes()) if limit is not None]
        return min(limits, default=None)

    def obtainable_bytes(self) -> int | None:
        free = cuda_driver.free_bytes(self._device.local_hardware_id)
        if free is None:
            return self._pool_limit()
        # A pool that grows does so in regions, and cannot use the ends of those.
        return self._held_bytes() + int(0.95 * free)

    def budget_warning(self, memory: int) -> str | None:
        limit = self._pool_limit()
        total = cuda_driver.total_bytes()
        if limit is None or total is None:
            return None
        remedy = gpu_pool.advice(memory, total)
        if (held := self._held_bytes()) > memory + 256 * MIB:
            return f"--memory is {format_size(memory)}, but JAX has reserved {format_size(held)} of the GPU. {remedy}"
        if limit < memory <= (self.obtainable_bytes() or 0):
            return f"--memory is {format_size(memory)}, but JAX may use only {format_size(limit)} of the GPU. {remedy}"
        return None

    def kernel_for_estimates(self, kernel: Kernel) -> Kernel:
        return "portable"

    def compiler_options(self) -> dict[str, bool]:
        # Otherwise XLA picks its matrix routines by timing them, and a resumed run could get other bits.
        return {"xla_gpu_deterministic_ops": True}

    def training_dtype(self, asked: Dtype) -> Dtype:
        is_faster = asked == "auto" and self.card().capability >= FIRST_WITH_TF32
        return "mixed" if is_faster else super().training_dtype(asked)

    def _pool_limit(self) -> int | None:
        limit = self._statistics().get("bytes_limit")
        return None if limit is None else limit + gpu_pool.CONTEXT_BYTES

    def _held_bytes(self) -> int:
        return max(self._statistics().get("pool_bytes", 0), super().device_bytes()) + gpu_pool.CONTEXT_BYTES


def current() -> Platform:
    """The platform of JAX's default devices."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return Cpu()
    return Gpu(device) if "cuda" in device.client.platform_version.lower() else Accelerator(device)
