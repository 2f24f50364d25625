"""The cache of compiled programs heals, and no code is loaded from a cache that others can write to."""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import pytest

from longrnn.kernels import build
from longrnn.system.compile_cache import keep_compiled_programs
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
