"""Whatever is kept to save work is checked, and heals. The corpus and buckets are tested with training."""

import os
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest

from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.hardware.platforms import Card
from longrnn.kernels import build, verdict
from longrnn.kernels.trial import Trial
from longrnn.system.column import Column
from longrnn.system.compile_cache import keep_compiled_programs
from longrnn.tasks.tag.journal import Journal
from tests.support import run_python


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGES = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "flipped": lambda content: flipped(content, len(content) // 2),
    "zeroed": lambda content: content[: len(content) // 2].ljust(len(content), b"\0"),
}

COMPILE = """
import os, sys, warnings
from pathlib import Path
from longrnn.system.compile_cache import keep_compiled_programs
keep_compiled_programs()
import jax, numpy as np

for name in sys.argv[1:]:
    if name == "kill":  # another process dies between a program and its time
        Path(os.environ["JAX_COMPILATION_CACHE_DIR"], "jit_other-0-cache").write_bytes(b"half")
        continue
    function = lambda x: x + 1
    function.__name__ = name
    assert jax.jit(function)(np.float32(1)) == 2
warnings.warn("something else")
"""


def test_compiled_programs_are_stored_again_after_any_damage(tmp_path):
    def compile_(*names):
        inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
        result = run_python("-c", COMPILE, *names, env=inherited | {"XDG_CACHE_HOME": str(tmp_path)})
        assert result.returncode == 0 and "cache" not in result.stderr and "something else" in result.stderr
        return {path.name.split("-")[0].removeprefix("jit_"): path for path in tmp_path.rglob("jit_*-cache")}

    programs = compile_(*DAMAGES, "whole", "timeless")
    whole = programs["whole"].stat().st_mtime_ns
    damaged = {name: damage(programs[name].read_bytes()) for name, damage in DAMAGES.items()}
    for name, content in damaged.items():
        programs[name].write_bytes(content)
    Path(str(programs["timeless"]).removesuffix("cache") + "atime").unlink()
    programs = compile_("new", *DAMAGES, "whole", "kill", "lost", "later")
    assert {"new", "later", *DAMAGES} <= programs.keys() and programs["whole"].stat().st_mtime_ns == whole
    for name, content in damaged.items():
        assert programs[name].read_bytes() not in (content, b"")


@pytest.mark.parametrize("flaw", ["group", "everyone", "owner"])
def test_no_code_is_loaded_from_a_cache_that_others_can_write_to(tmp_path, monkeypatch, caplog, flaw):
    def caches():
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
            patch.delitem(sys.modules, "jax")
            keep_compiled_programs()
            return os.environ.get("JAX_COMPILATION_CACHE_DIR"), build.cpp_library("made-up", tmp_path, "a.cc").parent

    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
    monkeypatch.setattr(build, "cpp_compiler", lambda: ["c++"])
    monkeypatch.setattr(build, "_compile", lambda command, target: target.write_bytes(b"code"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    programs, libraries = caches()
    assert Path(programs).parent == libraries.parent == tmp_path / "longrnn"
    for folder in (Path(programs), libraries):
        if flaw != "owner":
            folder.chmod(0o775 if flaw == "group" else 0o757)
        elif os.getuid():
            pytest.skip("only root can give a folder away")
        else:
            os.chown(folder, 12345, -1)
    assert caches() == (None, tmp_path / f"longrnn-libraries-{os.getuid()}")
    assert f"others can write to {programs}" in caplog.text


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


def test_a_journal_that_is_cut_or_flipped_keeps_the_groups_before_and_takes_the_rest_again(tmp_path):
    groups = [np.random.default_rng(count).bytes(count * SCORED_SPAN.itemsize) for count in (1, 0, 2)]
    path = tmp_path / "journal"

    def resume(count=3):
        with path.open("a+b") as file:
            journal = Journal(file, "job")
            found = [spans.read().tobytes() for spans in journal.finished()]
            for group in groups[len(found) : count]:
                spans = Column(SCORED_SPAN)
                spans.append(np.frombuffer(group, SCORED_SPAN))
                journal.add(spans)
        return found

    ends = []
    for count in (1, 2, 3):
        resume(count)
        ends.append(path.stat().st_size)
    whole = path.read_bytes()
    for at in range(whole.index(b"\n") + 1, len(whole), 3):
        for content in (whole[:at], flipped(whole, at)):
            path.write_bytes(content)
            assert resume() == groups[: sum(end <= at for end in ends)]
            assert path.read_bytes() == whole
