"""Texts with brat's annotations beside them, and data sets with Hugging Face's description beside them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from longrnn.config import Reading
from longrnn.files.input_file import format_suffix, stem_of
from longrnn.files.intake import Intake, Listing
from longrnn.files.parts import Part
from longrnn.text.formats import brat
from longrnn.text.formats.token_records import INFO_FILE

_STANDOFF = (".txt", ".ann")


class TextIntake(Intake):
    """Reads brat's files as pairs, and leaves a data set's description to the readers that look it up."""

    def __init__(self, reading: Reading, *, labelled: bool) -> None:
        super().__init__(reading, labelled=labelled)
        self._standoff = brat.Corpus(reading, labelled=labelled)

    def data_among(self, paths: Iterable[Path]) -> Iterable[Path]:
        """Leave out brat's files and descriptions."""
        described = (path for path in paths if path.name != INFO_FILE or self.reading.format == "text")
        return (path for path in described if not self._standoff.takes(path))

    def finish(self) -> Iterator[Part]:
        """Read brat's pairs."""
        return self._standoff.read()

    def side_files(self, path: Path, listing: Listing) -> Iterable[Path]:
        """List the folder's description, and the other half of a pair."""
        yield path.parent / INFO_FILE
        if format_suffix(path) in _STANDOFF:
            yield from (
                each for each in listing(path.parent).get(stem_of(path), ()) if format_suffix(each) in _STANDOFF
            )
