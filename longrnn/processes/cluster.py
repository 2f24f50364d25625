"""The processes of a run. Each computes the gradient of its own lanes, and the leader alone uses the run folder.

This is the case of one process, which needs no JAX. `jax_cluster.py` has the case of several.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from longrnn import errors
from longrnn.errors import LongRNNError, RunError
from longrnn.settings import Values, flag
from longrnn.system.team import Team

T = TypeVar("T")


class Vote(NamedTuple):
    """What the processes must agree on between updates, and cannot each work out for itself."""

    signal: int
    seconds: float


class Cluster(Team):
    """A run's processes when there is only one, and the base of the class for several."""

    leader = 0
    """The index of the process that uses the run folder. All processes must agree on it."""
    _heard: Exception | None = None
    """Another process's failure, which all know of."""

    def __init__(self, count: int = 1) -> None:
        """For planning, stand for the first of `count` processes, and wait for no other."""
        self.count = count

    @property
    def leads(self) -> bool:
        """Whether this is the process that uses the run folder."""
        return self.index == self.leader

    def gather(self, value: T) -> list[T]:
        """Give each process's value, which must be JSON."""
        return [value]

    def exchange(self, message: bytes) -> list[bytes]:
        """Send a message and give every process's, or raise the error with which one has left `together`."""
        try:
            self._hear_failures()
            return self._messages(message)
        except RunError as error:
            self._heard = error  # a process that is lost cannot be told
            raise

    def leading_arrays(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Give every process the leader's arrays."""
        return arrays

    def join_lanes(self, state: T) -> T:
        """Join host arrays that have this process's lanes on their first axis into arrays with all lanes."""
        return state

    def add_up(self, totals: T) -> T:
        """Give the sum of all processes' totals, without waiting for it."""
        return totals

    def wait_for(self, arrays: object) -> None:
        """Wait for arrays that follow from `add_up`, if that may show that another process is lost."""

    def agree(self, vote: Vote) -> Vote:
        """Give any one process's signal, and the leader's clock."""
        return vote

    def leading(self, value: T) -> T:
        """Give every process the leader's value, which must be JSON."""
        return self.gather(value)[self.leader]

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Have all processes report an error that any has within. Only `exchange` may communicate there."""
        try:
            yield
        except Exception as error:
            if error is not self._heard:
                self.gather(_described(error))
            raise
        self._hear_failures()

    def _messages(self, message: bytes) -> list[bytes]:
        return [message]

    def _hear_failures(self) -> None:
        """Meet the others, of which any may have left its `together` with an error."""
        for index, failure in enumerate(self.gather(list[str]())):
            if failure:
                self._heard = getattr(errors, failure[0], LongRNNError)(f"Process {index}: {failure[1]}")
                raise self._heard

    def require_same(self, data: Values, settings: Values) -> None:
        """Refuse processes that differ in their data or their settings."""
        (first_data, first), *others = self.gather((data, settings))
        for index, (other_data, other) in enumerate(others, 1):
            changes = [flag(name) for name in first if first[name] != other[name]]
            changes += [part for part in first_data if first_data[part] != other_data[part]]
            if changes:
                raise LongRNNError(
                    f"Processes 0 and {index} differ in their {' and '.join(changes)}. Give them all the same command."
                )


def _described(error: Exception) -> list[str]:
    if isinstance(error, LongRNNError):
        return [type(error).__name__, str(error)]
    return [RunError.__name__, f"{type(error).__name__}: {str(error)[:1000]}"]
