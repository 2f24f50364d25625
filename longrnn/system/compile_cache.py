"""JAX's persistent compilation cache, which the commands turn on. A library leaves that to the program that uses it.

JAX writes a program in place as `NAME-DIGEST-cache`, and then the time of its use as `NAME-DIGEST-atime`. It repairs
neither. A program that cannot be read is never replaced, since its file exists. And before each write it reads every
program's time, so one that is missing fails all later writes. JAX warns of both, and the warnings set off the repairs.
"""

import contextlib
import glob
import hashlib
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Concatenate, ParamSpec

from longrnn.system.files import is_trusted, user_cache
from longrnn.system.units import MIB

P = ParamSpec("P")

_PROGRAM = "-cache"
_TIME = "-atime"
_FAILURE = r"Error (reading|writing) persistent compilation cache entry for '(.*?)': (\w+)"

log = logging.getLogger(__name__)


def keep_compiled_programs() -> None:
    """Turn JAX's compilation cache on, in the user's cache, before JAX is imported.

    A cache that the environment names is the user's own, and is left as it is.
    """
    if "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = user_cache() / f"programs-{_processor()}"
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError:
        return
    if not is_trusted(folder):
        log.warning(f"Compiled programs are not kept, since others can write to {folder}. Remove that folder.")
    elif os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(128 * MIB))
        _add_missing_times(folder)
        warnings.filterwarnings("always", _FAILURE)
        warnings.showwarning = _repairing(warnings.showwarning, folder)


def _repairing(show: Callable[Concatenate[Warning | str, P], None], folder: Path) -> Callable[..., None]:
    """Answer JAX's warnings about the cache with a repair, and `show` only others: damage costs just a compilation."""

    def repair_or_show(message: Warning | str, *details: P.args, **keywords: P.kwargs) -> None:
        if not (failure := re.match(_FAILURE, str(message))):
            show(message, *details, **keywords)
            return
        verb, name, error = failure.groups()
        if verb == "writing":
            _add_missing_times(folder)
        elif error != "Timeout":  # which only says that another process has the lock
            _remove_programs(folder, name)

    return repair_or_show


def _add_missing_times(folder: Path) -> None:
    """Give each program that lacks a time an empty one, which JAX takes for the oldest. This needs no lock."""
    with contextlib.suppress(OSError):
        names = set(os.listdir(folder))  # noqa: PTH208, as thousands of Paths would delay every command
        for missing in {name.removesuffix(_PROGRAM) + _TIME for name in names if name.endswith(_PROGRAM)} - names:
            (folder / missing).touch()


def _remove_programs(folder: Path, name: str) -> None:
    """Remove the programs of a function, so that JAX can store the one that it compiles next.

    Its warning does not say which of them is damaged. The times stay, since another process may be about to need one.
    """
    for program in folder.glob(f"{glob.escape(name)}-*{_PROGRAM}"):
        with contextlib.suppress(OSError):
            program.unlink()


def _processor() -> str:
    """Give a digest of the processor's kind, since machines that share a home folder must not run each other's code."""
    try:
        with Path("/proc/cpuinfo").open(errors="replace") as file:
            about = "".join(re.findall(r"^(?:flags|Features|model name).*", file.read(8192), re.MULTILINE)[:2])
    except OSError:
        about = os.uname().nodename
    return hashlib.sha256(about.encode()).hexdigest()[:12]
