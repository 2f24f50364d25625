"""What users are told of the kernel: a detail, unless a much slower one has had to stand in."""

import logging

from longrnn import registry

log = logging.getLogger(__name__)


def fall_back_note(kernel: str) -> str | None:
    """Say why no tuned kernel runs, if one was wanted. `kernel` is a back end's description: `name (remark)`."""
    name, _, reason = kernel.removesuffix(")").partition(" (")
    if reason and name not in registry.KERNELS:
        return f"The {name} kernel runs in place of a tuned one, and may be several times slower: {reason}."
    return None


def note_kernel(kernel: str) -> None:
    """Log which kernel a model has."""
    log.info(fall_back_note(kernel) or f"Kernel: {kernel}.")
