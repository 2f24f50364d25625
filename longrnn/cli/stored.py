"""The commands that only read what a run has stored, and so need no JAX: `export` and `report`."""

from dataclasses import dataclass

from tyro.conf import Positional

from longrnn.cli.flags import Command
from longrnn.export import write_onnx
from longrnn.report.text import printable
from longrnn.report.writing import report_on


@dataclass(frozen=True, kw_only=True)
class Export(Command):
    """Write a tagger as an ONNX graph, from one document's code points or rows to its probabilities and classes."""

    examples = {"Write a graph for ONNX Runtime": "longrnn export runs/text --out tagger.onnx"}

    model: Positional[str]
    """A run folder, or the model folder inside one. It may be a URL such as s3://bucket/run."""
    out: str
    """Where to write: a file or a URL that ends in .onnx."""

    def run(self) -> None:
        write_onnx(self.model, self.out)


@dataclass(frozen=True, kw_only=True)
class Report(Command):
    """Write a run's report.html, as training does when it ends, or compare several runs. They may be under way."""

    examples = {
        "Write runs/text/report.html": "longrnn report runs/text",
        "Compare runs on one page": "longrnn report runs/a runs/b runs/c --out sweep.html",
    }

    runs: Positional[list[str]]
    """Run folders, or their URLs."""
    out: str | None = None
    """The page, at a path or a URL. By default report.html in the run folder or, for several, comparison.html here."""

    def run(self) -> None:
        print(printable(report_on(self.runs, self.out)))
