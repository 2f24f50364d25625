"""The commands that run a trained model: `tag`, `eval`, `generate` and `translate`."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

import longrnn
from longrnn import registry
from longrnn.cli.flags import Running, Switch, resume_collecting
from longrnn.cli.network import import_network
from longrnn.config import Inference, Kernel, Machine, Reading
from longrnn.errors import LongRNNError
from longrnn.hardware.gpu_pool import size_pool
from longrnn.report.bar import showing_stages
from longrnn.report.kernel import note_kernel
from longrnn.report.scores import show_scores
from longrnn.report.text import console, printable
from longrnn.settings import setting
from longrnn.system.remote import locate


@dataclass(frozen=True, kw_only=True)
class _Using(Running):
    """A command that loads a model."""

    groups = (Reading, Inference)
    loads_a_model = True

    model: Positional[str]
    """A run folder, or the model folder inside one. It may be a URL such as s3://bucket/run."""
    memory: str | None = None
    """The most memory to use, such as 2GiB. By default what is free."""
    kernel: Kernel = "auto"
    """The code that runs the recurrent layers. auto is the fastest that this machine has."""
    devices: int | None = None
    """How many of this machine's devices share the work. By default all."""
    network: str | None = None
    """Your own network, if the model was trained with one, such as nets:Net or nets.py:Net. It is imported."""
    allow_changed_network: Switch = False
    """Take the weights even if your network no longer computes what it did in training."""

    def load(self, *, window: int | None = None, out: str | None = None) -> "longrnn.Model":
        """Load the model. The flags are checked first, so that a mistake in them does not wait for JAX."""
        Reading.of(**self.given[Reading])
        Machine(memory=self.memory, window=window)
        locate(out or "")
        size_pool(self.memory)
        model = longrnn.load(
            self.model,
            network=None if self.network is None else import_network(self.network),
            allow_changed_network=self.allow_changed_network,
            memory=self.memory,
            kernel=self.kernel,
            devices=self.devices,
            **self.given[Inference],
        )
        resume_collecting()
        note_kernel(model.kernel)
        return model


@dataclass(frozen=True, kw_only=True)
class _OnDocuments(_Using):
    """A command that runs a model on documents of any length."""

    input: Positional[list[str]]
    """Files or folders, or - for standard input."""
    window: int | None = None
    """Positions of a document on the device at once. It changes memory and time, not the result. By default it follows
    the memory."""
    sequential: Switch = False
    """Run a document's windows one after another, which is exact. Otherwise they run side by side and their seams are
    repaired, which is faster and keeps probabilities within 0.0001."""


@dataclass(frozen=True, kw_only=True)
class Tag(_OnDocuments):
    """Label documents of any length, with the result of one whole pass over each."""

    examples = {
        "Find the spans in a text": "longrnn tag runs/text book.txt --out book.jsonl",
        "Look at them in a browser": "longrnn tag runs/text book.txt --out book.html",
        "Tag what comes through a pipe, as it comes": "longrnn tag runs/text - --stream",
    }
    main_flags = ("out", "to", "stream", "lookahead", "memory", "verbose", "format", "dtype")

    out: str | None = None
    """Where to write: a file or a URL. By default standard output."""
    to: str | None = setting(None, choices=registry.writable)
    """The output's format. By default it follows the suffix of --out, or else the input."""
    stream: Switch = False
    """Tag one pipe of plain text or of a table's rows while it comes, and write a line of JSON for each span as soon
    as it is final."""
    lookahead: int | None = None
    """With --stream, how many later positions a model that reads both ways waits for. More make fewer errors. By
    default 128 times the model's stride."""

    def run(self) -> None:
        with showing_stages(beside_results=self.out in (None, "-")):
            self.load(window=self.window, out=self.out).tag_files(
                self.input,
                self.out,
                to=self.to,
                window=self.window,
                sequential=self.sequential,
                stream=self.stream,
                lookahead=self.lookahead,
                **self.given[Reading],
            )


@dataclass(frozen=True, kw_only=True)
class Eval(_OnDocuments):
    """Score a model on data of the kind that it was trained on, with labels if it is a tagger."""

    examples = {"Score a model on labelled data": "longrnn eval runs/text test.jsonl"}
    main_flags = ("tolerance", "json", "memory", "verbose", "format", "labels")

    beam: int | None = None
    """For seq2seq, the hypotheses kept for each source. By default 4."""
    tolerance: int | None = None
    """Also score spans as events, whose starts and ends may be this many positions off."""
    json: Switch = False
    """Print the scores as one JSON object."""

    def run(self) -> None:
        with showing_stages():
            model = self.load(window=self.window)
            scores = model.evaluate(
                self.input,
                window=self.window,
                sequential=self.sequential,
                beam=self.beam,
                tolerance=self.tolerance,
                **self.given[Reading],
            )
        if self.json:
            print(json.dumps(scores))
        else:
            show_scores(console(), scores, by_row=bool(model.features and scores.get("by_row")))


@dataclass(frozen=True, kw_only=True)
class Generate(_Using):
    """Write a language model's sample of what follows a prompt. The prompt itself is not repeated."""

    examples = {"Continue a text": 'longrnn generate runs/lm --prompt "It was" --length 300 --temperature 0.8'}
    main_flags = ("prompt", "prompt_file", "length", "temperature", "seed", "memory", "verbose")

    prompt: str = ""
    """The text to continue."""
    prompt_file: Path | None = None
    """A file with the text to continue, of any length, or - for standard input."""
    length: int = 500
    """How many characters, bytes or words to generate."""
    temperature: float = 1.0
    """Lower is more predictable, and 0 always takes the most probable symbol."""
    seed: int = 0
    """Another seed gives another sample."""

    def run(self) -> None:
        on_terminal = sys.stdout.isatty()
        if self.prompt and self.prompt_file:
            raise LongRNNError("--prompt and --prompt-file are both given. Drop one.")
        prompt = self.prompt_file or self.prompt
        for piece in self.load().iter_generate(
            prompt, length=self.length, temperature=self.temperature, seed=self.seed
        ):
            shown = printable(piece) if on_terminal and piece not in "\n\t" else piece
            sys.stdout.buffer.write(shown.encode("utf-8", "backslashreplace"))
            sys.stdout.buffer.flush()
        if on_terminal:
            print()


@dataclass(frozen=True, kw_only=True)
class Translate(_Using):
    """Translate each line of the input, keeping their order and number."""

    examples = {"Translate a file, line by line": "longrnn translate runs/french new.en --out new.fr"}
    main_flags = ("out", "beam", "memory", "verbose")

    input: Positional[list[str]]
    """Files or folders, or - for standard input."""
    out: str | None = None
    """Where to write: a file or a URL. By default standard output."""
    beam: int = 4
    """Hypotheses kept for each line. 1 is a greedy search."""

    def run(self) -> None:
        with showing_stages(beside_results=self.out in (None, "-")):
            self.load(out=self.out).translate_files(self.input, self.out, beam=self.beam, **self.given[Reading])
