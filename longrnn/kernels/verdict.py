"""Whether the CUDA kernel has earned its place on a card: right, and faster than the portable form there.

A child process finds that out once for each kind of card, driver and build. The verdict is kept in the user's cache.
"""

import contextlib
import dataclasses
import json
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import filelock

from longrnn.errors import LongRNNError
from longrnn.hardware import gpu_pool, platforms
from longrnn.hardware.platforms import Card
from longrnn.kernels import cuda
from longrnn.kernels.backend import Request, UnavailableError
from longrnn.kernels.trial import STARTED, Measurement, Trial
from longrnn.system.files import read_sealed, seal, user_cache, write_sealed

FORMAT_VERSION = 1
MOST_SECONDS = 240
LEAST_SPEEDUP = 1.0
TIMED_LANES = [32, 256]
TIMED_POSITIONS = 128

_STARTING_SECONDS = 120
_MOST_OUTPUT_ERROR = 1e-5
_MOST_GRADIENT_ERROR = 1e-4
_MOST_BFLOAT16_ERROR = 0.03
"""A value near a tie rounds to either side, and that spreads."""
_MOST_LEEWAY_MISMATCH = 0.01

log = logging.getLogger(__name__)


def find(request: Request) -> cuda.Cuda | None:
    """The CUDA back end, if the devices are NVIDIA's cards and it has earned its place or is insisted on."""
    if not isinstance(platform := platforms.current(), platforms.Gpu):
        return None
    card = platform.card()
    library = cuda.library(request.hidden, request.bfloat16, card.capability)
    if not request.insisted:
        require_earned(library, card, request.hidden, request.bfloat16)
    backend = cuda.load(library, request.bfloat16, card.ffi_platform)
    return dataclasses.replace(backend, remark=f"sm_{card.capability}")


def require_earned(library: Path, card: Card, hidden: int, bfloat16: bool) -> None:
    """Raise `UnavailableError`, with the reason, unless the kernel has passed its trial on this kind of card."""
    key = {"library": library.name, "card": card.name, "driver": card.driver, "hidden": hidden}
    path = user_cache() / "verdicts" / f"{seal(key)[:16]}.json"
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # without a cache, each process holds a trial of its own
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path.with_suffix(".lock")))
        try:
            fault = read_sealed(path, FORMAT_VERSION)["fault"]
        except LongRNNError:
            # A block takes one lane, then two, then four, as the card's processors run out.
            lanes = [3, card.processors - 1, 2 * card.processors + 1]
            timing = TIMED_LANES, TIMED_POSITIONS, MOST_SECONDS
            trial = Trial(str(library), card.ffi_platform, hidden, bfloat16, lanes, *timing)
            fault, measurement = _hold(trial, card)
            verdict = {"fault": fault, "measurement": measurement and measurement._asdict()}
            with contextlib.suppress(OSError):
                write_sealed(path, {"format_version": FORMAT_VERSION, **key, **verdict})
    if fault:
        raise UnavailableError(f"the CUDA kernel {fault} on this card; delete {path} to try it again")


def _hold(trial: Trial, card: Card) -> tuple[str | None, Measurement | None]:
    """What is wrong with the kernel, if anything. Raises `UnavailableError` if the trial says nothing about it."""
    log.info(f"Checking the CUDA kernel on this {card.name}. This happens once.")
    command = [sys.executable, "-m", "longrnn.kernels.trial", json.dumps(trial._asdict())]
    try:
        child = subprocess.run(
            command,
            env=_environment(card),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_STARTING_SECONDS + MOST_SECONDS,
            check=False,
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        raise UnavailableError(f"the CUDA kernel's check could not be started ({type(error).__name__})") from None
    if child.returncode == -signal.SIGALRM:
        return f"did not finish its check in {MOST_SECONDS} s", None
    if not child.returncode:
        measurement = Measurement(**json.loads(child.stdout.splitlines()[-1]))
        return _fault(measurement, trial.bfloat16), measurement
    errors = child.stderr.decode(errors="replace")
    cause = errors.strip().rpartition("\n")[2][:200] if child.returncode > 0 else f"signal {-child.returncode}"
    if STARTED.encode() not in child.stdout or "RESOURCE_EXHAUSTED" in errors:
        raise UnavailableError(f"a second process could not use the card to check the CUDA kernel: {cause}")
    return f"crashed ({cause})", None


def _fault(found: Measurement, bfloat16: bool) -> str | None:
    checks = {
        "outputs": (found.output_error, _MOST_BFLOAT16_ERROR if bfloat16 else _MOST_OUTPUT_ERROR),
        "gradients": (found.gradient_error, _MOST_BFLOAT16_ERROR if bfloat16 else _MOST_GRADIENT_ERROR),
        "leeways": (found.leeway_mismatch, _MOST_LEEWAY_MISMATCH),
    }
    for name, (error, limit) in checks.items():
        if not error <= limit:  # which NaN fails too
            return f"gave {name} that differ by {error:.1g}"
    if not found.repeats:
        return "did not repeat its bits"
    if found.portable_seconds < LEAST_SPEEDUP * found.seconds:
        return f"was slower, at {found.seconds / found.portable_seconds:.2f} times the portable form's time,"
    return None


def _environment(card: Card) -> dict[str, str]:
    """The child imports what this process does, and takes only what it needs of this process's card."""
    inherited = {name: value for name, value in os.environ.items() if "MEM_FRACTION" not in name}
    return inherited | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "JAX_PLATFORMS": card.ffi_platform.lower(),
        "JAX_CUDA_VISIBLE_DEVICES": str(card.ordinal),
        "JAX_TRACEBACK_FILTERING": "off",
        gpu_pool.PREALLOCATE: "false",
    }
