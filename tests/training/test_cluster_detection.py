"""JAX may look for a cluster only if it is asked to. A mock stands in for it, so nothing is looked for or joined."""

import jax
import pytest

from longrnn import LongRNNError
from longrnn.config import Machine
from longrnn.processes.jax_cluster import _initialize


@pytest.mark.parametrize(
    ("settings", "method"),
    [({"detect_cluster": True}, None), ({"coordinator": "127.0.0.1:1", "num_processes": 2}, "deactivate")],
)
def test_detection_is_off_unless_asked_for_and_its_failure_is_clear(monkeypatch, settings, method):
    calls = []

    def initialize(coordinator, **keywords):
        calls.append((coordinator, keywords.get("cluster_detection_method")))
        raise ValueError("Nothing was found.")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    with pytest.raises(LongRNNError, match="could not be joined: Nothing was found"):
        _initialize(Machine(**settings))
    assert calls == [(settings.get("coordinator"), method)]
