import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from longrnn import LongRNNError
from longrnn.kernels import build, choice, native
from longrnn.kernels.backend import UnavailableError
from longrnn.kernels.choice import choose_backend
from longrnn.kernels.portable import Portable


@pytest.fixture
def unbuilt(monkeypatch):
    monkeypatch.setattr(build, "CPP_FLAGS", (*build.CPP_FLAGS, "-DNEVER_BUILT"))
    monkeypatch.setattr(native, "load", native.load.__wrapped__)
    monkeypatch.setattr(choice, "_find", choice._find.__wrapped__)


def test_auto_is_the_native_kernel(native_kernels):
    assert choose_backend("auto", "float32", 8).description == f"native ({native_kernels[0].remark})"


@pytest.mark.parametrize(("compiler", "reason"), [("no-such-compiler", "not found"), ("false", "false failed")])
def test_without_a_working_compiler_auto_is_portable_and_says_why(unbuilt, monkeypatch, compiler, reason):
    monkeypatch.setenv("CXX", compiler)
    assert choose_backend("auto", "float32", 8) == Portable()
    assert reason in choose_backend("auto", "float32", 8).description
    with pytest.raises(LongRNNError, match=f"{reason}.*kernel=.portable"):
        choose_backend("native", "float32", 8)


@pytest.mark.slow
def test_the_cpp_is_clean_under_the_sanitizers(native_kernels, tmp_path):
    sanitize = ["-std=c++17", "-O1", "-pthread", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    (tmp_path / "empty.cc").write_text("int main() {}")
    if subprocess.run([*build.cpp_compiler(), *sanitize, "empty.cc"], cwd=tmp_path, check=False).returncode:
        pytest.skip("the compiler has no sanitizers")
    source = Path(__file__).with_name("sanitize.cc")
    subprocess.run([*build.cpp_compiler(), *sanitize, "-I", native.SOURCES, source], cwd=tmp_path, check=True)
    # The leak checker needs ptrace, which many containers forbid.
    output = subprocess.check_output([tmp_path / "a.out"], text=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
    names, floats, halves, integers = zip(*map(str.split, output.splitlines()), strict=True)
    assert list(names) == [kernel.remark for kernel in native_kernels]
    assert [bool(float(digest)) for digest in integers] == [bool(kernel.integers) for kernel in native_kernels]
    assert [bool(float(digest)) for digest in halves] == [bool(kernel.halves) for kernel in native_kernels]
    for digests, tolerance in ((floats, 1e-6), (floats + halves, 1e-2), (integers, 1e-4)):
        found = [float(digest) for digest in digests if float(digest)]
        assert found == pytest.approx(found[:1] * len(found), rel=tolerance)


def answering(folder):
    folder.mkdir(exist_ok=True)
    (folder / "answer.cc").write_text('extern "C" __attribute__((visibility("default"))) int answer() { return 42; }')
    return folder


@pytest.mark.parametrize("size", [0, 3000])
def test_a_truncated_library_is_built_again(native_kernels, tmp_path, size):
    answering(tmp_path)
    name = f"answer-{size}"
    os.truncate(build.cpp_library(name, tmp_path, "answer.cc"), size)
    path = build.cpp_library(name, tmp_path, "answer.cc")
    assert path.stat().st_size > size and ctypes.CDLL(path).answer() == 42
    path.unlink()


@pytest.mark.parametrize("home", ["writable", "read-only", "absent"])
def test_a_library_is_kept_in_the_users_cache_or_else_in_a_private_folder(native_kernels, tmp_path, monkeypatch, home):
    source = answering(tmp_path / "source")
    (tmp_path / "read-only").touch()  # permissions would not stop root
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LONGRNN_LIBRARIES")
    monkeypatch.setenv("XDG_CACHE_HOME", "~no-such-user" if home == "absent" else str(tmp_path / home))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path = build.cpp_library("answer", source, "answer.cc")
    expected = "writable/longrnn/libraries" if home == "writable" else f"longrnn-libraries-{os.getuid()}"
    assert path.parent == tmp_path / expected and ctypes.CDLL(path).answer() == 42
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert build.cpp_library("answer", source, "answer.cc") == path
    if home != "writable":
        path.parent.chmod(0o777)
        with pytest.raises(UnavailableError, match="not writable, or not private; set LONGRNN_LIBRARIES"):
            build.cpp_library("answer", source, "answer.cc")
