"""Compiling a driver with sanitizers, and running it."""

import os
import subprocess

import pytest

from longrnn.kernels import build


def run_sanitized(folder, sanitizers, driver, flags, arguments=()):
    """Run in `folder`, on an emulated card of two processors. Skips the test where the sanitizers do not work."""
    compile_ = [*build.cpp_compiler(), "-std=c++20", "-O1", "-pthread", f"-fsanitize={sanitizers}"]
    # Without address randomisation, which older sanitizers cannot follow on newer kernels.
    run = ["setarch", "-R", "./a.out"] if not subprocess.call("setarch -R true", shell=True) else ["./a.out"]
    # The leak checker needs ptrace, which many containers forbid.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1"}
    (folder / "empty.cc").write_text("int main() {}")
    if subprocess.call([*compile_, "empty.cc"], cwd=folder) or subprocess.call(run, cwd=folder, env=environment):
        (pytest.fail if os.environ.get("LONGRNN_REQUIRE_NATIVE") else pytest.skip)(f"no {sanitizers} sanitizer")
    own = ["-fno-sanitize-recover=all", "-fno-strict-aliasing", "-DEMULATOR_SANITIZED"]
    subprocess.check_call([*compile_, *own, *flags, driver], cwd=folder)
    environment["EMULATED_PROCESSORS"] = "2"
    return subprocess.run([*run, *map(str, arguments)], cwd=folder, env=environment, capture_output=True, text=True)
