"""A record for each document, as JSON Lines or as a table."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from longrnn.data.raw.corpus import RawCorpus
from longrnn.files.cells import for_sheet, line_writer
from longrnn.files.span_json.json_writing import one_line
from longrnn.system.column import Column


class Result(NamedTuple):
    """What a model has found for one document."""

    id: object
    label: Any
    """A class, a list of them, or a number."""
    score: float | list[float] | None
    """The probability of that class, or of each. A number has none."""
    extent: tuple[int, int]
    """Where the document lies in the input."""
    evidence: Callable[[], Column]
    """Works out how much each of the model's positions added to the result."""


class Results(NamedTuple):
    """A model's results, for a writer. They can be read once."""

    documents: Iterable[Result]
    input: RawCorpus
    in_words: bool
    has_scores: bool


def write_jsonl(results: Results) -> Iterator[str]:
    """Write a line for each document, with its id, label and score, and with its text if it is one."""
    for each in results.documents:
        record = {"id": each.id, "label": each.label} | ({"score": each.score} if results.has_scores else {})
        if results.input.features:
            yield one_line(record) + "\n"
            continue
        yield one_line(record)[:-1] + ', "text": "'
        yield from (one_line(chunk)[1:-1] for chunk in results.input.read(*each.extent))
        yield '"}\n'


def write_csv(results: Results, delimiter: str = ",") -> Iterator[str]:
    """Write a table that `--labels` reads. A list stands in its cell as JSON."""
    line = line_writer(delimiter)
    columns = ["id", "label", "score"][: 2 + results.has_scores]
    yield line(columns)
    for each in results.documents:
        yield line(for_sheet(value if isinstance(value, str) else one_line(value)) for value in each[: len(columns)])


def write_tsv(results: Results) -> Iterator[str]:
    """Write TSV, with the columns that CSV would have."""
    return write_csv(results, "\t")
