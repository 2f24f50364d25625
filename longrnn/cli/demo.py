"""The command `longrnn demo`."""

import logging
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from rich.text import Text

import longrnn
from longrnn.cli.flags import Running
from longrnn.demo.fragments import cut
from longrnn.demo.stdlib import documents, save, source_files
from longrnn.errors import LongRNNError
from longrnn.hardware.gpu_pool import size_pool
from longrnn.report.text import console
from longrnn.settings import Values
from longrnn.system.remote import is_url, locate

FRAGMENT = 60
SETTINGS: Values = {"hidden_size": 64, "ngrams": 1, "dropout": 0.0, "metric": "accuracy", "eval_every": 1000}

_EXCERPT_LINES = 18
_STYLES = {
    "string": "green",
    "comment": "bright_black",
    "keyword": "magenta",
    "number": "cyan",
    "call": "yellow",
    "name": "blue",
}


@dataclass(frozen=True, kw_only=True)
class Demo(Running):
    """Learn to label this Python's standard library, and compare whole files with fragments on files held out."""

    examples = {
        "Train for a minute and a half, and see the result": "longrnn demo",
        "Get data to try the other commands on": "longrnn demo --save-data data",
    }
    expected = "still improving|remembers too far"

    out: str = "runs/demo"
    """The run folder, or its URL."""
    minutes: float = 1.5
    """How many minutes to train for."""
    save_data: Path | None = None
    """Do not train, but write train.jsonl, valid.jsonl and test.jsonl in this folder, to try other commands on."""

    def run(self) -> None:
        files = source_files()
        locate(self.out)
        if self.save_data and is_url(self.save_data):
            raise LongRNNError(f"--save-data {self.save_data} is a URL, and data is read from disk. Name a folder.")
        if not all(files.values()):
            raise LongRNNError(
                "The demo learns from the standard library's source, which this Python lacks. Use another."
            )
        logging.getLogger(__name__).info(f"Labelling {sum(map(len, files.values()))} files of the standard library.")
        if self.save_data:
            _save(files, self.save_data)
            return
        size_pool(None)
        train = documents(files["train"])
        model = longrnn.train(train, self.out, valid=documents(files["valid"]), minutes=self.minutes, **SETTINGS)
        _compare(model, list(documents(files["test"])), self.out)


def _save(files: dict[str, list[Path]], folder: Path) -> None:
    outs = {folder / f"{part}.jsonl": paths for part, paths in files.items()}
    if taken := next(filter(Path.exists, outs), None):
        raise LongRNNError(f"{taken} exists already. Name another folder for --save-data.")
    folder.mkdir(parents=True, exist_ok=True)
    for out, paths in outs.items():
        save(paths, out)


def _compare(model: "longrnn.Model", held_out: list[longrnn.Document], run: str) -> None:
    out = console()
    shown = max(held_out, key=lambda document: len(document.content))
    out.print(f"\nFrom {shown.id}, which the model has not seen:\n")
    out.print(_excerpt(shown.content, model.tag(shown)), soft_wrap=True)
    out.print(Text("  ").join(Text(label, style) for label, style in _STYLES.items()))
    whole = model.evaluate(held_out)
    fragments = model.evaluate(fragment for document in held_out for fragment in cut(document, FRAGMENT))
    out.print(f"\nErrors on {whole['positions']:,} held-out characters, kernel {model.kernel}:", soft_wrap=True)
    out.print(f"  whole files             {1 - whole['accuracy']:.2%}", style="bold")
    out.print(f"  {FRAGMENT}-character fragments  {1 - fragments['accuracy']:.2%}")
    command = shlex.join([*_program(), "tag", run, "your_file.py", "--out", "tagged.html"])
    out.print(f"\nTry it: {command}", soft_wrap=True)


def _program() -> list[str]:
    """Give the words that start longrnn. After `make demo`, the command is not yet on the path."""
    return ["longrnn"] if shutil.which("longrnn") else [sys.executable, "-m", "longrnn"]


def _excerpt(text: str, spans: list[longrnn.Span]) -> Text:
    """Colour the lines from the first function in the second half of the file by their predicted labels."""
    start = text.rfind("\n", 0, max(0, text.find("def ", len(text) // 2))) + 1
    lines = "".join(text[start:].splitlines(keepends=True)[:_EXCERPT_LINES])
    excerpt = Text("".join(c if c.isprintable() or c == "\n" else " " for c in lines))
    for span in spans:
        if span.end > start and span.start < start + len(lines):
            excerpt.stylize(_STYLES[span.label], max(0, span.start - start), span.end - start)
    return excerpt
