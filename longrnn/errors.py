"""The errors that a user can mend. Anything else that is raised is a fault in longrnn."""

import reprlib
from typing import Self

from longrnn.spelling import spell


class LongRNNError(Exception):
    """A mistake in data, settings or files. The message gives the place, the value and a way forward."""

    exit_status = 2

    def __init__(self, *args: object) -> None:
        super().__init__(*(spell(each) if isinstance(each, str) else each for each in args))


class Unlabelled(LongRNNError):
    """Data that has no labels, where they were asked for."""


class DoesNotFitError(LongRNNError):
    """The work needs more memory than it may use."""

    exit_status = 3


class RunError(LongRNNError):
    """The input was sound but the work failed: training diverged, say, or a disk is full."""

    exit_status = 1


class Stopped(KeyboardInterrupt):
    """A signal ended training, after a checkpoint was saved."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(f"Stopped and saved at step {step:,}. Run the same command again to go on.")
        self.signal_number = signal_number
        self.step = step
        self.exit_status = 128 + signal_number

    def __reduce__(self) -> tuple[type[Self], tuple[int, int], dict[str, object]]:
        return type(self), (self.signal_number, self.step), vars(self)


class _Short(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        """Describe a number that Python may refuse to write out."""
        return "a number of over 300 digits" if abs(x) >= 10**300 else super().repr_int(x, level)


def quote(value: object) -> str:
    """Give a user's value as it stands in a message: quoted, escaped and of bounded length."""
    short = _Short()
    short.maxstring = 60
    short.maxother = 60
    return short.repr(value)
