"""Compile C++ and CUDA libraries on first use, and keep the results.

Compiling here rather than at installation keeps the wheel pure, and means that a library always matches the headers of
the jaxlib that runs it: XLA refuses a handler built against newer ones.
"""

import contextlib
import hashlib
import importlib.util
import logging
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import jax
import jaxlib

from longrnn.kernels.backend import UnavailableError
from longrnn.system.files import checksum, is_trusted, user_cache
from longrnn.system.stages import stage

CPP_FLAGS = ("-std=c++17", "-O2", "-DNDEBUG", "-ffp-contract=fast", "-fPIC", "-shared", "-fvisibility=hidden", "-w")
_THRIFTY_GCC = ("--param=ggc-min-expand=20", "--param=ggc-min-heapsize=32768")
"""With these GCC takes a third less memory, and a quarter more time. Clang ignores them."""
CUDA_FLAGS = ("-std=c++17", "-O2", "-DNDEBUG", "-shared", "-Xcompiler=-fPIC,-fvisibility=hidden", "-w")
_MOST_SECONDS = 600

log = logging.getLogger(__name__)


def cpp_library(name: str, folder: Path, source: str) -> Path:
    """Give the shared library that the C++ file `source` compiles to. It may include any other file in `folder`."""
    return _library(name, folder / source, cpp_compiler, (*CPP_FLAGS, *_THRIFTY_GCC))


def cuda_library(name: str, folder: Path, source: str, flags: Sequence[str]) -> Path:
    """Give the shared library that the CUDA file `source` compiles to. It may include any other file in `folder`."""
    return _library(name, folder / source, cuda_compiler, (*CUDA_FLAGS, *flags))


def cpp_compiler() -> list[str]:
    """Give the command that compiles C++: $CXX, or the first usual name on the PATH."""
    named = shlex.split(os.environ.get("CXX", ""))
    for command in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    raise UnavailableError(f"CXX is {named[0]}, which was not found" if named else "no C++ compiler was found")


def cuda_compiler() -> list[str]:
    """Give the command that compiles CUDA: $CUDACXX, the nvcc that `jax[cuda13]` installs, or the one on the PATH."""
    if named := shlex.split(os.environ.get("CUDACXX", "")):
        if not shutil.which(named[0]):
            raise UnavailableError(f"CUDACXX is {named[0]}, which was not found")
        return named
    wheels = importlib.util.find_spec("nvidia")
    for location in (wheels and wheels.submodule_search_locations) or ():
        toolkit = Path(location, "cu13")
        if (toolkit / "bin" / "nvcc").is_file():
            return [str(toolkit / "bin" / "nvcc"), "-L", str(toolkit / "lib")]
    if shutil.which("nvcc"):
        return ["nvcc"]
    raise UnavailableError("no nvcc was found; `pip install 'jax[cuda13]'` brings one")


def _library(name: str, source: Path, compiler: Callable[[], list[str]], flags: Sequence[str]) -> Path:
    """Find or build a library, in the first of `_folders` that has it or is writable.

    A file's name ends with its own checksum, since loading a truncated library would kill the process.
    """
    stem = f"{name}-{_build_key(source.parent, flags)}"
    for folder in _folders():
        try:
            for path in sorted(folder.glob(f"{stem}-*.so")):
                if os.access(path, os.R_OK) and path.name == _checked_name(stem, path):
                    return path
            scratch = tempfile.TemporaryDirectory(dir=folder)
        except OSError:
            continue
        with scratch:
            command = [*compiler(), *flags, "-I", jax.ffi.include_dir(), str(source)]
            log.info(f"Compiling {name}. This happens once.")
            stage(f"building {name}")
            built = Path(scratch.name, "library.so")
            _compile(command, built)
            return built.replace(folder / _checked_name(stem, built))
    raise UnavailableError(f"{_usual_folder()} is not writable, or not private; set LONGRNN_LIBRARIES to one that is")


def _folders() -> Iterator[Path]:
    """Yield where libraries are kept: the user's cache and, for a home that is read-only, the temporary folder.

    One that others can write to is left out.
    """
    temporary = Path(tempfile.gettempdir(), f"longrnn-libraries-{os.getuid()}")
    for folder, mode in ((_usual_folder(), 0o755), (temporary, 0o700)):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True, mode=mode)
            if is_trusted(folder) and not (folder == temporary and folder.is_symlink()):
                yield folder


def _usual_folder() -> Path:
    named = os.environ.get("LONGRNN_LIBRARIES")
    return Path(named).absolute() if named else user_cache() / "libraries"


def _build_key(sources: Path, flags: Sequence[str]) -> str:
    """Give a digest of everything that a library is made from."""
    setting = [jaxlib.__version__, platform.machine(), *platform.libc_ver(), *flags]
    digest = hashlib.sha256(" ".join(setting).encode())
    for path in sorted(filter(Path.is_file, sources.iterdir())):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _checked_name(stem: str, library: Path) -> str:
    return f"{stem}-{checksum(library)[:16]}.so"


def _compile(command: list[str], target: Path) -> None:
    name = Path(command[0]).name
    try:
        result = subprocess.run([*command, "-o", target], capture_output=True, errors="replace", timeout=_MOST_SECONDS)
    except subprocess.TimeoutExpired:
        raise UnavailableError(f"{name} did not finish in {_MOST_SECONDS} s") from None
    if result.returncode or not target.exists():
        errors = [line for line in result.stderr.splitlines() if "error" in line or "fatal" in line]
        raise UnavailableError(f"{name} failed: {errors[0] if errors else f'exit status {result.returncode}'}")
