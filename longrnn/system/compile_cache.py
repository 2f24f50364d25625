"""JAX's persistent compilation cache, which the commands turn on. A library leaves that to the program that uses it."""

import hashlib
import os
import re
import sys
import warnings
from pathlib import Path

from longrnn.system.files import user_cache
from longrnn.system.units import MIB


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
    if os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(128 * MIB))
        # An entry that a kill cut short, or a full disk, costs a compilation and nothing else.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _processor() -> str:
    """Give a digest of the processor's kind, since machines that share a home folder must not run each other's code."""
    try:
        with Path("/proc/cpuinfo").open(errors="replace") as file:
            about = "".join(re.findall(r"^(?:flags|Features|model name).*", file.read(8192), re.MULTILINE)[:2])
    except OSError:
        about = os.uname().nodename
    return hashlib.sha256(about.encode()).hexdigest()[:12]
