"""An H100 that XLA compiles for without its being there, and the launches in a program compiled for it."""

import functools
import re
from collections import Counter

import jax
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from longrnn.hardware import platforms
from longrnn.system.units import GIB

TARGET = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048 core_count: 132 fpus_per_core: 128
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98 device_memory_size: 84942979072
  cuda_compute_capability { major: 9 }
}
"""
_COMPUTATION = re.compile(r"^(ENTRY )?(%\S+) \(.*\{\n((?: .*\n)*)", re.MULTILINE)
_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%\S+ = .*? ([a-z][\w-]*)\((.*)", re.MULTILINE)
_FREE = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element"}


@functools.cache
def _device():
    return topologies.get_topology_desc(platform="cuda", topology="1x1x1", target_config=TARGET).devices[0]


class H100(platforms.Gpu):
    """Its programs can be lowered and compiled, and not run."""

    probe_size = 64

    def __init__(self):
        super().__init__(_device())

    def card(self):
        return super().card()._replace(driver=13000)

    def compiler_options(self):
        return super().compiler_options() | {"xla_gpu_enable_triton_gemm": False}  # whose tuning needs a card

    def jit(self, fn, **options):
        return _Lowering(super().jit(fn, **options))

    def _statistics(self):
        return {"bytes_limit": 78 * GIB, "bytes_in_use": 0}


class _Lowering:
    def __init__(self, jitted):
        self._jitted = jitted

    def lower(self, *arguments):
        sharding = NamedSharding(Mesh([_device()], ("lane",)), PartitionSpec())

        def on_the_card(array):
            return (
                array if isinstance(array, int) else jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding)
            )

        return self._jitted.lower(*jax.tree.map(on_the_card, arguments))


def launches(lowered):
    """How often each operation or library call is launched. A loop counts as `while`, and its body once a turn."""
    computations = _COMPUTATION.findall(lowered.compile().as_text())
    bodies = {name: body for _, name, body in computations}

    def count(body):
        found = Counter()
        for operation, rest in _INSTRUCTION.findall(body):
            if operation == "call":
                found += count(bodies[re.search(r"to_apply=(%[\w.-]+)", rest)[1]])
            elif operation == "while":
                turns = int(re.search(r'"known_trip_count":\{"n":"(\d+)"', rest)[1])
                inner = count(bodies[re.search(r"body=(%[\w.-]+)", rest)[1]])
                found += Counter({"while": 1}) + Counter({name: turns * n for name, n in inner.items()})
            elif operation == "custom-call":
                target = re.search(r'custom_call_target="([^"]+)"', rest)[1]
                found[re.sub(r"longrnn_cuda_lstm_\w+_", "lstm ", target)] += 1
            elif operation not in _FREE:
                found[operation] += 1
        return found

    return count(next(body for entry, _, body in computations if entry))
