"""Joining a cluster, and its failures. Mocks stand in for JAX and the network, so nothing is looked for or joined."""

import errno
from unittest import mock

import jax
import pytest

from longrnn import LongRNNError
from longrnn.config import Machine
from longrnn.processes import jax_cluster
from longrnn.processes.jax_cluster import _initialize


@pytest.mark.parametrize(
    ("settings", "method"),
    [({"detect_cluster": True}, None), ({"coordinator": "127.0.0.1:1", "num_processes": 2}, "deactivate")],
)
def test_detection_is_off_unless_asked_for_and_its_failure_is_clear(monkeypatch, settings, method):
    calls = []

    def initialize(coordinator, *_, **keywords):
        calls.append((coordinator, keywords.get("cluster_detection_method")))
        raise ValueError("Nothing was found.")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    with pytest.raises(LongRNNError, match="could not be joined: Nothing was found"):
        _initialize(Machine(**settings))
    assert calls == [(settings.get("coordinator"), method)]


@pytest.fixture
def listening(monkeypatch):
    """Gives the address at which JAX would be told to listen. No name is looked up, and no socket opened."""

    def initialize(coordinator, *_, **keywords):
        raise SystemExit(keywords.get("coordinator_bind_address"))

    def address(coordinator, resolves_to, *, own=True):
        def bind(_):
            if not own:
                raise OSError(errno.EADDRNOTAVAIL, "Cannot assign requested address")

        made_up = mock.MagicMock()
        made_up.getaddrinfo.return_value = [(0, 0, 0, "", (resolves_to, 0))]
        made_up.socket.return_value.__enter__.return_value.bind = bind
        monkeypatch.setattr(jax_cluster, "socket", made_up)
        with pytest.raises(SystemExit) as told:
            _initialize(Machine(coordinator=coordinator, num_processes=2, process_id=0))
        return told.value.code

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.delenv("JAX_COORDINATOR_BIND_ADDRESS", raising=False)
    return address


def test_the_coordinator_listens_only_where_it_was_told_to(listening, monkeypatch, caplog):
    assert listening("first.invalid:1234", "192.0.2.1") == "first.invalid:1234" and not caplog.text
    assert listening("first.invalid:1234", "127.0.1.1") and "which no other machine can reach" in caplog.text
    with pytest.raises(LongRNNError, match=r"cannot listen at first.invalid.*JAX_COORDINATOR_BIND_ADDRESS"):
        listening("first.invalid:1234", "192.0.2.1", own=False)
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "192.0.2.2:1234")
    assert listening("first.invalid:1234", "192.0.2.1", own=False) == "192.0.2.2:1234"


NCCL = "INTERNAL: NCCL operation ncclCommInitRank(&comm, n, id, rank) failed: {}; current tracing scope: all-reduce"


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (NCCL.format("unhandled cuda error. 'Cuda failure 101 'invalid device ordinal''"), "ordinal.*--gpu-bind=none"),
        (NCCL.format("unhandled cuda error. 'Cuda failure 2 'out of memory''"), "out of memory.*smaller .memory"),
        (NCCL.format("unhandled system error"), "failed: unhandled system error. .*NCCL_DEBUG=INFO"),
        (NCCL.format("remote process exited or there was a network error"), "Another process of this run has died"),
        ("UNKNOWN: Gloo AllGather failed: Connection closed by peer", "Another process of this run has died"),
    ],
)
def test_a_failed_exchange_gives_its_real_cause_and_the_remedy(monkeypatch, error, message):
    monkeypatch.delenv("SLURM_GPUS_PER_TASK", raising=False)
    with pytest.raises(LongRNNError, match=message), jax_cluster._losing_a_process():
        raise RuntimeError(error)
