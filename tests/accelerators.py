"""An accelerator's code paths on a CPU: made-up devices, and the CUDA kernel's own source on the CPU's threads."""

import contextlib
import functools
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from longrnn.hardware import platforms
from longrnn.hardware.platforms import Card
from longrnn.kernels import build, choice, cuda, cuda_paths
from longrnn.kernels.backend import Request
from longrnn.kernels.cuda_layout import layout_for
from longrnn.system.units import GIB

EMULATOR = Path(__file__).parent / "kernels" / "emulator"


def made_up_device(platform="gpu", **statistics):
    return SimpleNamespace(platform=platform, local_hardware_id=0, memory_stats=lambda: statistics or None)


def made_up_tpu(limit=16 * GIB):
    platform = platforms.Accelerator(made_up_device("tpu", bytes_limit=limit, bytes_in_use=0))
    platform.probe_size = 64
    return platform


class EmulatedGpu(platforms.Gpu):
    probe_size = 64

    def __init__(self, name="emulated card", driver=13000, capability=90):
        super().__init__(made_up_device(bytes_limit=16 * GIB, bytes_in_use=0))
        self._card = Card(name, capability, 6, driver, 0, "cpu")

    def card(self):
        return self._card


@contextlib.contextmanager
def running_on(platform):
    """Back ends that were found before are forgotten, as in a new process."""
    with (
        mock.patch.object(platforms, "current", lambda: platform),
        mock.patch.object(choice, "_find", functools.cache(choice._find.__wrapped__)),
        mock.patch.object(choice, "_cuda_paths", functools.cache(choice._cuda_paths.__wrapped__)),
    ):
        yield platform


@contextlib.contextmanager
def emulating_nvcc():
    """The flag keeps the emulator's libraries apart from real ones, and from those of an earlier emulator."""
    command = [sys.executable, str(EMULATOR / "nvcc.py"), *build.cpp_compiler(), "--"]
    flags = (*build.CUDA_FLAGS, f"-DEMULATOR={build._build_key(EMULATOR, ())}")
    with mock.patch.dict("os.environ", CUDACXX=shlex.join(command)), mock.patch.object(build, "CUDA_FLAGS", flags):
        yield


def emulated_kernel(hidden, mixed=False, gates=4, **changes):
    """`changes` replace fields of the layout that the card would get."""
    card = EmulatedGpu().card()
    layout = layout_for(Request(hidden, mixed, gates=gates), card)._replace(**changes)
    with emulating_nvcc():
        return cuda.load(layout, card)


def emulated_paths():
    with emulating_nvcc():
        return cuda_paths.load(cuda_paths.library(90), "cpu")
