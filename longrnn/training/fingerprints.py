"""Telling whether a resumed run has the user's code that it began with, though no code is stored.

`optax.lion(3e-4)` and `optax.lion(1e-3)` have the same names and the same state, and differ only in what they compute.
So a checkpoint holds a digest of the program that JAX traces from them.
"""

import hashlib
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import jax
import numpy as np
import optax

from longrnn.errors import LongRNNError
from longrnn.runtime.behaviour import behaves_alike, behaviour_of
from longrnn.runtime.network import Network
from longrnn.storage.model_folder import shape_difference
from longrnn.system.files import Json

log = logging.getLogger(__name__)


def _versions() -> str:
    return f"JAX {jax.__version__} and optax {optax.__version__}"


@dataclass(frozen=True)
class Fingerprint:
    """What a checkpoint records of an optimiser or a schedule."""

    name: str
    digest: str | None
    """The digest of its program, or None if JAX cannot trace it."""
    state: list[str] = field(default_factory=list)
    """The type and shape of each array that an optimiser keeps."""
    rates: list[float | None] = field(default_factory=list)
    """A schedule's values at some fixed steps."""
    versions: str = field(default_factory=_versions)
    """The libraries that traced it. Others may trace the same code to another program."""

    def __str__(self) -> str:
        return f"own ({self.name}, digest {self.digest:.8})" if self.digest else f"own ({self.name})"

    def differs_from(self, other: "Fingerprint") -> bool:
        """Say whether the two are known to be of different code."""
        if self.state != other.state or not all(map(_close, self.rates, other.rates)):
            return True
        return self.versions == other.versions and self.digest != other.digest


def program_text(traced: jax.stages.Traced) -> str:
    """Give a traced function as StableHLO, with all its constants, and the same on every kind of device."""
    return traced.lower(lowering_platforms=("cpu",)).as_text()


def digest_of(text: str) -> str:
    """Give the SHA-256 of a text, in hexadecimal."""
    return hashlib.sha256(text.encode()).hexdigest()


def check_resume(stored: Mapping[str, Json], given: Mapping[str, Fingerprint]) -> None:
    """Refuse code that differs from a checkpoint's, and warn where other libraries make that uncertain.

    Both are by keyword of `longrnn.train`.
    """
    for keyword in sorted({*stored, *given}):
        old = Fingerprint(**stored[keyword]) if keyword in stored else None
        new = given.get(keyword)
        if old is None or new is None or old.differs_from(new):
            raise LongRNNError(
                f"This folder holds another run: {keyword} has changed. It was {old or 'built in'}, and is now "
                f"{new or 'built in'}. Undo that to resume it, or name another folder."
            )
        if old.versions != new.versions and old.digest != new.digest:
            log.warning(
                f"Your {keyword} may have changed since this run was saved. It was traced by {old.versions}, and "
                f"{new.versions} make another program of it. The run goes on with the one that is given now."
            )


def describe_network(network: Network) -> Json:
    """Give what a checkpoint records of a network, with its loss: its results, and its weights' shapes."""
    return {
        "behaviour": behaviour_of(network, training=True),
        "shapes": {name: list(array.shape) for name, array in network.shapes.items()},
    }


def check_network(stored: Json, network: Network) -> None:
    """Refuse a network that a checkpoint's weights do not fit, or that computes something else."""
    shapes = {name: jax.ShapeDtypeStruct(shape, np.float32) for name, shape in stored["shapes"].items()}
    if difference := shape_difference(shapes, network.shapes):
        raise LongRNNError(
            f"This folder holds another run: the weights of network have changed ({difference}). Undo that to resume "
            "it, or name another folder."
        )
    if stored["behaviour"] is None:
        log.warning("The checkpoint does not record what your network computed, so an edit of it would go unnoticed.")
    elif not behaves_alike(stored["behaviour"], behaviour_of(network, training=True)):
        raise LongRNNError(
            "This folder holds another run: network or loss has changed, and gives other results for the same "
            "weights. Undo that to resume it, or name another folder, and this one as init_from."
        )


def _close(old: float | None, new: float | None) -> bool:
    return old == new if old is None or new is None else math.isclose(old, new, rel_tol=1e-4, abs_tol=1e-9)
