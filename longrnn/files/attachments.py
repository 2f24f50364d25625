"""What a wing keeps beside a corpus's spans, such as structures that several spans make up."""

from abc import ABC, abstractmethod
from typing import Self

from longrnn.system.column import Column


class Attachment(ABC):
    """Labels of a wing's own, with offsets that count from the start of a raw corpus."""

    @abstractmethod
    def blank(self) -> Self:
        """Make an empty one for the same kind of data."""

    @abstractmethod
    def cut_near(self, start: int, stop: int, cut: int) -> int:
        """Give the best place near `cut` to part the document `[start, stop)` for validation."""

    @abstractmethod
    def copy_from(self, whole: Self, offsets: Column, start: int, stop: int, shift: int) -> None:
        """Add what lies in `[start, stop)` of another, whose documents meet at `offsets`, moved by `shift`."""


class Attached(ABC):
    """One document's share of an attachment, as a reader yields it."""

    @abstractmethod
    def add_to(self, attachments: dict[str, Attachment], origin: int) -> None:
        """Add it to a corpus's attachments, for a document that begins at `origin`."""
