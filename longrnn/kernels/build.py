"""Compile the C++ kernel on first use, and keep the result.

Compiling here rather than at installation keeps the wheel pure, and means that the library always matches the headers
of the jaxlib that runs it: XLA refuses a handler built against newer ones.
"""

import hashlib
import logging
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import jax
import jaxlib

from longrnn.files import user_cache

SOURCES = Path(__file__).parent / "cpp"
FLAGS = ("-std=c++17", "-O2", "-DNDEBUG", "-ffp-contract=fast", "-fPIC", "-shared", "-fvisibility=hidden", "-w")

log = logging.getLogger(__name__)


class BuildError(Exception):
    """Why there is no native kernel here."""


def library_path() -> Path:
    """The compiled kernel: beside the package's bytecode if that is writable, else in the user's cache."""
    digest = hashlib.sha256(" ".join([jaxlib.__version__, platform.machine(), *platform.libc_ver(), *FLAGS]).encode())
    for source in sorted(SOURCES.iterdir()):
        digest.update(source.read_bytes())
    name = f"lstm-{digest.hexdigest()[:16]}.so"
    folders = (SOURCES.parent / "__pycache__", user_cache())
    for folder in folders:
        if os.access(folder / name, os.R_OK):
            return folder / name
    command = compiler()
    for folder in folders:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(dir=folder)
        except OSError:
            continue
        with scratch:
            log.info("Compiling the CPU kernel. This happens once.")
            compile_library(command, Path(scratch.name, name))
            return Path(scratch.name, name).replace(folder / name)
    raise BuildError(f"neither {folders[0]} nor {folders[1]} is writable; set XDG_CACHE_HOME")


def compiler() -> list[str]:
    """The command that compiles C++: $CXX, or the first usual name on the PATH."""
    named = shlex.split(os.environ.get("CXX", ""))
    for command in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    raise BuildError(f"CXX is {named[0]}, which was not found" if named else "no C++ compiler was found")


def compile_library(command: list[str], target: Path) -> None:
    arguments = [*command, *FLAGS, "-I", jax.ffi.include_dir(), str(SOURCES / "ffi.cc"), "-o", str(target)]
    result = subprocess.run(arguments, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode or not target.exists():
        errors = [line for line in result.stderr.splitlines() if "error" in line]
        raise BuildError(f"{command[0]} failed: {errors[0] if errors else f'exit status {result.returncode}'}")
