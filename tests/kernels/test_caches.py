"""A built library and a verdict on it are checked, and made again if they are damaged."""

import zlib
from pathlib import Path

import pytest

from longrnn.hardware.platforms import Card
from longrnn.kernels import build, verdict
from longrnn.kernels.trial import Trial
from tests.system.test_caches import DAMAGES


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_library_is_never_given_out(tmp_path, monkeypatch, damage):
    built, content = [], zlib.compress(bytes(range(256)))
    monkeypatch.setattr(build, "cpp_compiler", lambda: ["c++"])
    monkeypatch.setattr(build, "_compile", lambda command, target: built.append(target.write_bytes(content)))
    monkeypatch.setenv("LONGRNN_LIBRARIES", str(tmp_path / "libraries"))
    build.cpp_library("made-up", tmp_path, "a.cc").write_bytes(damage(content))
    assert [build.cpp_library("made-up", tmp_path, "a.cc").read_bytes() for _ in range(2)] == [content] * 2
    assert len(built) == 2


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_verdict_gets_one_new_trial(tmp_path, monkeypatch, damage):
    trials = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(verdict, "_hold", lambda *arguments: trials.append(arguments) or (None, []))
    trial = Trial(None, Card("card", 90, 4, 1, 0), 1)
    verdict.require_passed(Path("a.so"), trial)
    (path,) = tmp_path.rglob("*.json")
    path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        verdict.require_passed(Path("a.so"), trial)
    assert len(trials) == 2
