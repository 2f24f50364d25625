"""Whether a CUDA kernel gives the right results on a card.

A child process finds that out once for each kind of card, driver and build. The verdict is kept in the user's cache.
"""

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock

from longrnn.hardware import gpu_pool, platforms
from longrnn.hardware.platforms import Card
from longrnn.kernels import cuda, cuda_paths
from longrnn.kernels.backend import Request, UnavailableError
from longrnn.kernels.cuda_layout import Layout, layout_for
from longrnn.kernels.trial import STARTED, Finding, Trial
from longrnn.system.files import read_sealed, seal, user_cache, write_sealed
from longrnn.system.stages import stage

MOST_SECONDS = 120

_STARTING_SECONDS = 120

log = logging.getLogger(__name__)


def find(request: Request) -> cuda.Cuda | None:
    """The CUDA back end, if the devices are NVIDIA's cards and it has passed its trial or is insisted on."""
    if not isinstance(platform := platforms.current(), platforms.Gpu):
        return None
    card = platform.card()
    layout = layout_for(request, card)
    with ThreadPoolExecutor(1, "longrnn-build") as thread:
        if request.mixed:  # validation and tagging will ask for float32, and get any error of that themselves
            thread.submit(lambda: _make_ready(layout_for(request._replace(mixed=False), card), card, request.insisted))
        _make_ready(layout, card, request.insisted)
    return cuda.load(layout, card)


def find_paths(card: Card, *, insisted: bool) -> cuda_paths.CudaPaths:
    """The CUDA kernels of paths. Raises `UnavailableError` unless they have passed their trial or are insisted on."""
    return cuda_paths.load(_make_ready(None, card, insisted), card.ffi_platform)


def _make_ready(layout: Layout | None, card: Card, insisted: bool) -> Path:
    """Build and try the library of a recurrent layer or, without a `layout`, that of paths."""
    library = cuda.library(layout, card.capability) if layout else cuda_paths.library(card.capability)
    if not insisted:
        require_passed(library, Trial(layout, card, MOST_SECONDS))
    return library


def require_passed(library: Path, trial: Trial) -> None:
    """Raise `UnavailableError`, with the reason, unless a library has passed its trial on this kind of card."""
    key = {"library": library.name, "card": trial.card.name, "driver": trial.card.driver}
    path = user_cache() / "verdicts" / f"{seal(key)[:16]}.json"
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # without a cache, each process holds a trial of its own
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path.with_suffix(".lock")))
        if stored := read_sealed(path):
            fault = stored["fault"]
        else:
            fault, findings = _hold(trial)
            verdict = {"fault": fault, "findings": [finding._asdict() for finding in findings]}
            with contextlib.suppress(OSError):
                write_sealed(path, key | verdict)
    if fault:
        raise UnavailableError(f"the CUDA kernel {fault} on this card; delete {path} to try it again")


def _hold(trial: Trial) -> tuple[str | None, list[Finding]]:
    """What is wrong with the kernel, if anything. Raises `UnavailableError` if the trial says nothing about it."""
    log.info(f"Checking the CUDA kernel on this {trial.card.name}. This happens once.")
    stage("checking the CUDA kernel")
    command = [sys.executable, "-m", "longrnn.kernels.trial", json.dumps(trial)]
    try:
        child = subprocess.run(
            command,
            env=_environment(trial.card),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_STARTING_SECONDS + MOST_SECONDS,
            check=False,
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        raise UnavailableError(f"the CUDA kernel's check could not be started ({type(error).__name__})") from None
    if child.returncode == -signal.SIGALRM:
        return f"did not finish its check in {MOST_SECONDS} s", []
    if not child.returncode:
        findings = [Finding(*finding) for finding in json.loads(child.stdout.splitlines()[-1])]
        failed = (each for each in findings if not each.error <= each.limit)  # which NaN fails too
        return next((f"gave {each.results} that differ by {each.error:.1g}" for each in failed), None), findings
    errors = child.stderr.decode(errors="replace")
    cause = errors.strip().rpartition("\n")[2][:200] if child.returncode > 0 else f"signal {-child.returncode}"
    if STARTED.encode() not in child.stdout or "RESOURCE_EXHAUSTED" in errors:
        raise UnavailableError(f"a second process could not use the card to check the CUDA kernel: {cause}")
    return f"crashed ({cause})", []


def _environment(card: Card) -> dict[str, str]:
    """The child imports what this process does, and takes only what it needs of this process's card."""
    inherited = {name: value for name, value in os.environ.items() if "MEM_FRACTION" not in name}
    # A card's ordinal counts among those that are visible, which the driver lists by number or by UUID.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return inherited | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "JAX_PLATFORMS": ",".join(dict.fromkeys([card.ffi_platform.lower(), "cpu"])),
        "CUDA_VISIBLE_DEVICES": visible.split(",")[card.ordinal] if visible else str(card.ordinal),
        "JAX_TRACEBACK_FILTERING": "off",
        gpu_pool.PREALLOCATE: "false",
    }
