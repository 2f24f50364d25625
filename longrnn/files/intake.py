"""What a wing does to the data as a whole, where reading each file by itself is not enough."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from longrnn import registry
from longrnn.config import Reading
from longrnn.files.input_file import File
from longrnn.files.parts import Part

Listing = Callable[[Path], dict[str, list[Path]]]
"""Gives a folder's files by their stems."""


class Intake:
    """Follows one reading of some data, and brings together what is spread over files. This one changes nothing."""

    def __init__(self, reading: Reading, *, labelled: bool) -> None:
        self.reading = reading
        self.labelled = labelled
        self.label_files: list[Path] = []
        """The files that the settings name, whose labels take the place of the documents' own."""

    def data_among(self, paths: Iterable[Path]) -> Iterable[Path]:
        """Leave out those of a folder's files that belong to another, or that `finish` will read."""
        return paths

    def keeps(self, file: File) -> bool:
        """Say whether a file, whose format is now known, is left for `finish` to read."""
        return False

    def finish(self) -> Iterator[Part]:
        """Read what was left, once all other files have been."""
        return iter(())

    def applied(self, parts: Iterator[Part]) -> Iterator[Part]:
        """Pass on the parts of all the data, with whatever follows from them."""
        return parts

    def side_files(self, path: Path, listing: Listing) -> Iterable[Path]:
        """List what may be opened beside a file. No output replaces these, and a resumed run knows them again."""
        return ()


def intakes(reading: Reading, *, labelled: bool) -> list[Intake]:
    """Make every wing's intake, for one reading."""
    return [registry.load(wing.intake)(reading, labelled=labelled) for wing in registry.wings() if wing.intake]
