"""Plain text: a file is one document, and has no labels."""

from collections.abc import Iterator

from longrnn.config import Reading
from longrnn.files.input_file import File
from longrnn.files.parts import End, Part


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read the file as one unlabelled document. Where labels are needed, its text is not even read."""
    if not labelled:
        yield from file.text()
    yield End(file.name, str(file.path), labelled=False, plain_text=True)


def pieces(file: File, reading: Reading) -> Iterator[str]:
    """Give the text of a pipe as it comes."""
    return file.text()
