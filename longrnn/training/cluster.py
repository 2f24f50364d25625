"""The processes of a run. Each computes the gradient of its own lanes, and the leader alone uses the run folder.

This is the case of one process, which needs no JAX. `processes.py` has the case of several.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from longrnn import errors
from longrnn.config import Machine, flag
from longrnn.errors import LongRNNError

T = TypeVar("T")


class Vote(NamedTuple):
    """What the processes must agree on at each step, and cannot each work out for itself."""

    signal: int
    seconds: float


class Cluster:
    index = 0
    count = 1
    leader = 0
    """The index of the process that uses the run folder. All processes must agree on it."""

    @property
    def leads(self) -> bool:
        return self.index == self.leader

    def gather(self, value: T) -> list[T]:
        """Each process's value, which must be JSON."""
        return [value]

    def leading_arrays(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Give every process the leader's arrays."""
        return arrays

    def join_lanes(self, state: Any) -> Any:
        """Host arrays with this process's lanes first, as arrays with all lanes."""
        return state

    def add_up(self, totals: Any, vote: Vote) -> tuple[Any, Vote]:
        """The sum of all processes' totals, any one's signal, and the leader's clock."""
        return totals, vote

    def leading(self, value: T) -> T:
        return self.gather(value)[self.leader]

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """If any process meets a mistake here, all of them report it and end, with the same status."""
        try:
            yield
        except LongRNNError as error:
            self.gather([type(error).__name__, str(error)])
            raise
        for index, failure in enumerate(self.gather(list[str]())):
            if failure:
                raise getattr(errors, failure[0])(f"Process {index}: {failure[1]}")

    def require_same(self, data: dict[str, Any], settings: dict[str, Any]) -> None:
        (first_data, first), *others = self.gather((data, settings))
        for index, (other_data, other) in enumerate(others, 1):
            changes = [flag(name) for name in first if first[name] != other[name]]
            changes += [part for part in first_data if first_data[part] != other_data[part]]
            if changes:
                raise LongRNNError(
                    f"Processes 0 and {index} differ in their {' and '.join(changes)}. Give them all the same command."
                )


def join(machine: Machine) -> Cluster:
    machine.check_processes()
    if not machine.detect_cluster and (machine.num_processes or 1) == 1:
        return Cluster()
    from longrnn.training.processes import Processes

    return Processes(machine)
