"""Texts with brat's annotations beside them, and data sets with Hugging Face's description beside them."""

from collections.abc import Iterable
from pathlib import Path

from longrnn.files.intake import Listing
from longrnn.text.formats.brat import Standoff
from longrnn.text.formats.token_records import INFO_FILE


class TextIntake(Standoff):
    """Reads brat's files as pairs, and leaves a data set's description to the readers that look it up."""

    def data_among(self, paths: Iterable[Path]) -> Iterable[Path]:
        """Leave out descriptions too."""
        return super().data_among(path for path in paths if path.name != INFO_FILE or self.reading.format == "text")

    def side_files(self, path: Path, listing: Listing) -> Iterable[Path]:
        """List the folder's description too."""
        return [path.parent / INFO_FILE, *super().side_files(path, listing)]
