"""The label files of speech corpora: RTTM in seconds, and TIMIT's in samples."""

from collections.abc import Iterator

from longrnn.errors import LongRNNError, quote
from longrnn.files import numerals
from longrnn.files.input_file import File, format_suffix
from longrnn.recordings.annotations.intervals import Interval, checked

SUFFIXES = (".rttm", ".phn", ".wrd", ".textgrid")
_EXAMPLES = {True: "SPEAKER talk 1 0.5 2.0 <NA> <NA> ada", False: "0 3050 sh"}


def read(file: File) -> Iterator[tuple[str | None, Interval | None]]:
    """Read each interval with its document, as a table of intervals gives them."""
    suffix = format_suffix(file.path)
    if suffix == ".textgrid":
        raise LongRNNError(
            f"{file.name} is Praat's TextGrid, which is not read. In Praat, extract one tier, choose Tabulate and Down "
            "to Table, and save that as a tab-separated file. Then pass it with --label-column text."
        )
    is_rttm = suffix == ".rttm"
    given = False
    for number, line in enumerate(file.lines(), 1):
        cells = line.split()
        if not cells or (is_rttm and cells[0] != "SPEAKER"):
            continue
        place = f"{file.name}, line {number}"
        edges, label = (cells[3:5], cells[7:8]) if is_rttm else (cells[:2], cells[2:])
        if not label or not all(numerals.plain(edge, ".") == edge for edge in edges):
            raise LongRNNError(f"{place}: {quote(line)} is no interval. Write it like {quote(_EXAMPLES[is_rttm])}.")
        start, last = map(float, edges)
        given = True
        if is_rttm:
            yield cells[1], checked(Interval(place, start, start + last, label[0], "seconds"))
        else:
            yield None, checked(Interval(place, start, last, " ".join(label), "index"))
    if not given:
        yield None, None
