"""Several processes, through `jax.distributed`. In training, only one sum an update crosses between them."""

import contextlib
import functools
import ipaddress
import json
import logging
import os
import socket
import sys
from collections.abc import Iterator
from typing import TypeVar

import jax
import jax.extend.backend
import jax.numpy as jnp
import numpy as np
from jax._src import distributed, xla_bridge
from jax._src.lib import _jax
from jax.experimental import multihost_utils
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from longrnn.arrays import Tree
from longrnn.config import Machine
from longrnn.errors import LongRNNError, RunError
from longrnn.processes import gpus
from longrnn.processes.cluster import Cluster, Vote
from longrnn.runtime.sharding import Devices
from longrnn.stitch.seam import Seam

T = TypeVar("T")

HEARTBEAT_SECONDS = 20
"""A process that has been silent for so long is dead, and the others end."""
JOINING_SECONDS = 300
_WAITING_SECONDS = 20 * 24 * 3600
"""How long a CPU waits for a live process, which may be validating a long document. XLA's limit is 30 minutes."""
_BIND_ADDRESS = "JAX_COORDINATOR_BIND_ADDRESS"

log = logging.getLogger(__name__)


class Processes(Cluster):
    """Several processes that train together. Making one waits until all have joined."""

    def __init__(self, machine: Machine) -> None:
        _wait_patiently()
        _compile_alike()
        with _stdout_on_stderr():
            if not jax.distributed.is_initialized():
                _initialize(machine)
            self.index = jax.process_index()
            self.count = jax.process_count()
            with self.together():
                if (asked := machine.num_processes) not in (None, self.count):
                    raise LongRNNError(f"--num-processes is {asked}, but JAX has joined {self.count}. Leave it out.")
                self._devices = Devices(machine.devices)
            ids = self.gather([device.id for device in self._devices.all])
            if len(set(map(len, ids))) > 1:
                counts = ", ".join(str(len(own)) for own in ids)
                raise LongRNNError(f"The processes have {counts} devices. Give them all as many, with --devices.")
            by_id = {device.id: device for device in jax.devices()}
            mesh = Mesh([[by_id[id] for id in own] for own in ids], ("process", "lane"))
            self._by_process = NamedSharding(mesh, PartitionSpec("process"))
            self._sum = jax.jit(lambda rows: rows.sum(0), out_shardings=NamedSharding(mesh, PartitionSpec()))
            self._pack = self._devices.jit(_packed)
            self._unpack = self._devices.jit(_unpacked, donate_argnums=0)
            self.agree(Vote(0, 0))  # so that all connect here
            self.leading_arrays({"": np.zeros(1)})
            jnp.sum(self._devices.place(Seam((np.zeros(self._devices.count),), ())).forward[0]).block_until_ready()

    def gather(self, value: T) -> list[T]:
        """Give each process's value, which must be JSON."""
        return list(map(json.loads, self._messages(json.dumps(value).encode())))

    def leading_arrays(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Give every process the leader's arrays, bit for bit."""
        for name, shape, dtype in self.leading([(name, a.shape, a.dtype.str) for name, a in arrays.items()]):
            # As integers, since the broadcast is a sum, which would change a negative zero.
            bits = np.ascontiguousarray(arrays[name] if self.leads else np.zeros(shape, dtype)).view(np.uint8)
            with _losing_a_process():
                bits = multihost_utils.broadcast_one_to_all(bits, is_source=self.leads)
            arrays[name] = np.array(bits, np.uint8).view(dtype).reshape(shape)
        return arrays

    def join_lanes(self, state: T) -> T:
        """Join host arrays that have this process's lanes on their first axis into arrays with all lanes."""
        return jax.tree.map(lambda own: np.concatenate(self._all(own)), state)

    def add_up(self, totals: T) -> T:
        """Give the sum of all processes' totals, in one exchange that may still be under way."""
        row = self._pack(totals)
        with _losing_a_process():
            shards = [shard.data for shard in row.addressable_shards]
            total = self._sum(
                jax.make_array_from_single_device_arrays((self.count, row.size), self._by_process, shards)
            )
            shards = [shard.data for shard in total.addressable_shards]
            own = (
                shards[0]
                if len(shards) == 1
                else jax.make_array_from_single_device_arrays(total.shape, row.sharding, shards)
            )
            return self._unpack(totals, own)

    def wait_for(self, arrays: object) -> None:
        """Wait for arrays that follow from `add_up`."""
        with _losing_a_process():
            jax.block_until_ready(arrays)

    def agree(self, vote: Vote) -> Vote:
        """Give any one process's signal, and the leader's clock."""
        ballot = np.zeros(self.count + 1, np.float32)
        ballot[self.index] = vote.signal
        ballot[-1] = vote.seconds if self.leads else 0
        counted = self.add_up(ballot)
        self.wait_for(counted)
        *signals, seconds = np.asarray(counted).tolist()
        return Vote(int(max(signals)), seconds)

    def _messages(self, message: bytes) -> list[bytes]:
        lengths = self._all(np.array([len(message)], np.int32)).ravel().tolist()
        size = 1 << (max(lengths) + 1000).bit_length()  # a power of two, so that few programs are compiled
        rows = self._all(np.frombuffer(message.ljust(size), np.uint8))
        return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]

    def _all(self, own: np.ndarray) -> np.ndarray:
        with _losing_a_process():
            return np.asarray(multihost_utils.process_allgather(own))


def _packed(totals: Tree) -> jax.Array:
    return ravel_pytree(totals)[0][None]


def _unpacked(totals: Tree, row: jax.Array) -> Tree:
    return ravel_pytree(totals)[1](row)


def _wait_patiently() -> None:
    """Lift the time limit of the CPU's collectives. A process that has died is noticed by its silence all the same.

    XLA takes that only from its flags, which it reads once. So this has no effect if a script has compiled something.
    """
    flags = os.environ.get("XLA_FLAGS")
    if flags and not flags.lstrip().startswith("-"):  # it names a file of flags
        return
    os.environ["XLA_FLAGS"] = f"--xla_cpu_collective_timeout_seconds={_WAITING_SECONDS} {flags or ''}"  # the last wins
    try:
        jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
    finally:
        if flags is None:
            del os.environ["XLA_FLAGS"]
        else:
            os.environ["XLA_FLAGS"] = flags


def _compile_alike() -> None:
    """Make all processes compile the same programs, however they were started.

    From JAX 0.12, CPUs match their messages by a hash of the compiled program, with the Python stack that traced it.
    So processes that were started or installed differently would wait for each other for good. Programs get no stack,
    and the compilation cache must not supply one that has.
    """
    jax.config.update("jax_traceback_in_locations_limit", 0)
    jax.config.update("jax_compilation_cache_include_metadata_in_key", True)


def _initialize(machine: Machine) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM from the training loop
    host = (machine.coordinator or "").rpartition(":")[0].strip("[]")
    if host and machine.process_id == 0 and not os.environ.get(_BIND_ADDRESS) and not _is_loopback(host):
        _require_own_address(host)
    log.info("Waiting for the other processes.")
    try:
        jax.distributed.initialize(
            machine.coordinator,
            machine.num_processes,
            machine.process_id,
            cluster_detection_method=None if machine.detect_cluster else "deactivate",
            coordinator_bind_address=os.environ.get(_BIND_ADDRESS) or machine.coordinator,  # not every interface
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
            initialization_timeout=JOINING_SECONDS,
        )
    except (RuntimeError, ValueError) as error:
        raise LongRNNError(
            f"The processes could not be joined: {str(error).splitlines()[0][:300]} Check --coordinator, "
            "--num-processes and --process-id. In a script, train before anything else uses JAX."
        ) from None
    if _is_loopback(host):
        _keep_gloo_on(host)
    gpus.take_own(distributed.global_state.process_id, _gather_at_coordinator)


def _gather_at_coordinator(uuids: list[str]) -> list[list[str]]:
    """Give each process's GPUs, while no device may be used yet. JAX has no public way to its coordinator."""
    state = distributed.global_state
    assert state.client is not None
    keys = [f"longrnn/gpus/{index}" for index in range(state.num_processes)]
    with _losing_a_process():
        state.client.key_value_set(keys[state.process_id], json.dumps(uuids))
        return [json.loads(state.client.blocking_key_value_get(key, 1000 * JOINING_SECONDS)) for key in keys]


def _require_own_address(host: str) -> None:
    """Refuse a coordinator's address at which this machine cannot listen, and warn of one that others cannot reach."""
    remedy = f"Give --coordinator an address of this machine, or name one to listen at with {_BIND_ADDRESS}=HOST:PORT."
    try:
        family, _, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as trial:
            trial.bind(address)
    except OSError as error:
        raise LongRNNError(f"Process 0 cannot listen at {host}: {error.strerror}. {remedy}") from None
    if _is_loopback(str(address[0])):
        log.warning(f"On this machine {host} is {address[0]}, which no other machine can reach. {remedy}")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _keep_gloo_on(host: str) -> None:
    """Have CPUs exchange data at `host`, and not at the address of the machine's name. JAX has no setting for it."""
    assert distributed.global_state.client is not None
    gloo = _jax.make_gloo_tcp_collectives(distributed_client=distributed.global_state.client, hostname=host)
    xla_bridge.register_backend_factory("cpu", functools.partial(xla_bridge.make_cpu_client, gloo), fail_quietly=False)


@contextlib.contextmanager
def _stdout_on_stderr() -> Iterator[None]:
    """Keep standard output for results while Gloo reports its connections there."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


@contextlib.contextmanager
def _losing_a_process() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        text = str(error).lower()
        if "nccl" in text and "remote process exited" not in text:
            raise RunError(_nccl_failure(str(error))) from None
        if not any(word in text for word in ("gloo", "nccl", "unavailable", "deadline_exceeded")):
            raise
        raise RunError(
            "Another process of this run has died or cannot be reached. Run the same commands again: they resume "
            "from the last checkpoint."
        ) from None


def _nccl_failure(message: str) -> str:
    """Give NCCL's own words for a failure, and the remedy for its usual causes."""
    cause = " ".join(message.split(" failed: ", 1)[-1].partition("; current ")[0].split())[:400].rstrip(".")
    if "out of memory" in message.lower():
        remedy = "It needs some memory beside JAX's pool. Give a smaller --memory."
    elif "SLURM_GPUS_PER_TASK" in os.environ or "invalid device ordinal" in message:
        remedy = (
            "It must see all the GPUs that the run has on a machine, and Slurm's --gpus-per-task hides the others. "
            "Ask for them with --gpus-per-node and --gpu-bind=none: longrnn divides them among the tasks."
        )
    else:
        remedy = "Run the same commands with NCCL_DEBUG=INFO to see why. They resume from the last checkpoint."
    return f"NCCL, through which the GPUs exchange data, failed: {cause}. {remedy}"
