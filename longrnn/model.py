"""A trained model, as its users see it."""

import contextlib
import functools
import itertools
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

import numpy as np

from longrnn.config import Inference, InferenceDtype, Kernel, Machine, Stopping
from longrnn.document import Document, Span
from longrnn.errors import LongRNNError
from longrnn.export import write_onnx
from longrnn.files.lists import require_texts
from longrnn.files.sources import Sources
from longrnn.own_code import Row, Scores
from longrnn.runtime.predictor import (
    BEAM,
    ClassPredictor,
    FilePredictor,
    LoadOptions,
    Predictor,
    Translating,
    WindowedPredictor,
)
from longrnn.settings import flag
from longrnn.storage import model_folder, remote_model, remote_output
from longrnn.storage.history import History, whole_rows
from longrnn.system import allocator
from longrnn.system.files import StrPath, read_versioned
from longrnn.system.forks import require_unforked
from longrnn.system.remote import Remote, locate
from longrnn.tasks.base import task_named, unused_settings
from longrnn.tasks.lm.predict import LanguagePredictor
from longrnn.tasks.regress.predict import RegressionPredictor
from longrnn.tasks.tag.predict import TagPredictor
from longrnn.tasks.tag.results import ROWS_AT_ONCE
from longrnn.tasks.tag.stream import Stream

Content = str | Sequence[str] | np.ndarray | Document
L = TypeVar("L", bound=Predictor)


class _Origin(NamedTuple):
    """What a model is pickled as."""

    place: str
    """A URL, or an absolute path."""
    options: tuple[tuple[str, Any], ...]
    checksums: tuple[str | None, ...]
    """Of what the files held when it was loaded."""


class Model:
    """A trained model of any task. `longrnn.train` and `longrnn.load` give one. It keeps no state between calls.

    A tagger or a language model gives the result of one whole pass over each document. `window`, the positions of a
    lane on the device at once, changes memory and time but not the result. Long input is cut into windows that run
    side by side, and their seams are repaired until probabilities are right to 1e-4. `sequential=True` takes plain
    sweeps, which are slower and exact.

    `reading` takes the command's flags that say how files are read, such as `encoding`.

    Threads may share a model. It pickles as its path or URL and the keywords that it was loaded with, so a pool that
    spawns its workers can take it. The copy loads the files on its first use, and refuses them if they have changed.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        network: Callable[..., Any] | None = None,
        memory: str | int | None = None,
        kernel: Kernel = "auto",
        devices: int | None = None,
        dtype: InferenceDtype = "float32",
        allow_changed_network: bool = False,
        **settings: object,
    ) -> None:
        require_unforked()
        machine = Machine(memory=memory, kernel=kernel, devices=devices)
        options = LoadOptions(machine, network, Inference.of(dtype=dtype, **settings), allow_changed_network)
        place = locate(path)
        with contextlib.ExitStack() as resources:
            folder, self._source = resources.enter_context(remote_model.reading(place))
            self._history = History.read(place)
            self.path: Path = folder
            """The model folder. For a URL it is a local copy, which lasts as long as this object."""
            checksums = _checksums(folder)
            self._load(options)
            given = {"memory": memory, "kernel": kernel, "devices": devices, **settings}
            more = {"network": network, "dtype": dtype, "allow_changed_network": allow_changed_network}
            keywords = tuple((given | more).items())
            self._origin = _Origin(str(place.absolute() if isinstance(place, Path) else path), keywords, checksums)
            weakref.finalize(self, resources.pop_all().close)

    def _load(self, options: LoadOptions) -> None:
        stored = model_folder.load(self.path)
        for name in unused_settings(stored.task, [Inference]):
            if (value := options.inference.values()[name]) is not None:
                noun = task_named(stored.task).noun
                raise LongRNNError(f"{flag(name)} is {value}, but the model in {self.path} is {noun}. Drop it.")
        self.task: str = stored.task
        self.labels: list[str] = list(stored.scheme.labels)
        self.scores: Scores = self._history.scores(stored.training)
        """This model's validation scores, and the `step` that it is from. Without validation it is empty. A model
        folder by itself has only the headline scores, and not details such as `labels`."""
        self.features: list[str] | None = stored.encoder.feature_names
        """The names of the input's columns, if the model reads numbers and not text."""
        self._loaded = task_named(stored.task).predictor()(self.path, stored, options)
        self.classes: list[Any] = self._loaded.classes
        """The names of the columns of `probabilities`. In a vocabulary, None is unknown or a document's edge."""
        self.kernel: str = self._loaded.network.kernel
        allocator.release()

    def __repr__(self) -> str:
        return f"<longrnn.Model {str(self._source)!r}, {f'labels {self.labels}' if self.labels else self.task}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"_origin": self._origin}

    if not TYPE_CHECKING:  # or they would let any attribute pass

        def __getattr__(self, name: str) -> Any:
            """Load a copy on its first use. An error while it is unpickled would leave a pool waiting for ever."""
            if vars(self).keys() != {"_origin"} or name.startswith("__"):
                raise AttributeError(f"'Model' object has no attribute {name!r}", name=name, obj=self)
            original = _loaded_again(self._origin)
            vars(self).update(vars(original), _original=original)  # whose local copy of a URL must last
            return getattr(self, name)

    @functools.cached_property
    def history(self) -> list[Row]:
        """The rows of the run's metrics.jsonl when this model was loaded. A model folder by itself has none."""
        return whole_rows(self._history.metrics)

    def tag(self, text: Content, *, window: int | None = None, sequential: bool = False) -> list[Span]:
        """Find the spans of the most probable legal labelling, in order. A sentence comes after its tokens.

        Spans that make up a larger whole come one whole after another, and each has that whole's number.
        """
        return list(itertools.chain.from_iterable(self._as(TagPredictor, "tag").span_lists(text, window, sequential)))

    def iter_spans(self, text: Content, *, window: int | None = None, sequential: bool = False) -> Iterator[Span]:
        """Yield the spans that `tag` finds, for more of them than fit in memory."""
        return self._as(TagPredictor, "tag").spans(text, window, sequential)

    def tag_many(
        self, texts: Iterable[Content], *, window: int | None = None, sequential: bool = False
    ) -> Iterator[list[Span]]:
        """Yield what `tag` gives for each of any number of texts, in order, and far faster than a loop would.

        They are taken a batch at a time, so a generator may be endless. An error names the index of its text, and
        comes after the results of those before it.
        """
        model = self._as(TagPredictor, "tag")
        require_texts(texts, "tag", self.features)
        return model.spans_many(texts, window, sequential)

    def stream(self, *, lookahead: int | None = None) -> Stream:
        """Begin a document that comes in pieces. `feed(text)` and `close()` give the spans that have become final.

        A model that reads only forwards gives exactly the spans of `tag`, and needs no `lookahead`. One that reads
        both ways is approximate: each position waits for that many later ones, by default 128 times its stride.
        """
        return self._as(TagPredictor, "tag a stream").stream(lookahead)

    def warm_up(self) -> None:
        """Compile a small fixed set of programs and keep to it, so that no later length or list waits for the compiler.

        A `window` of your own still compiles, as does the first stream of each look-ahead when it is opened.
        """
        self._as(Predictor, "warm up").warm_up()

    def probabilities(self, text: Content, *, window: int | None = None, sequential: bool = False) -> np.ndarray:
        """Give the probability of each class at each position, as float32 `[position, class]`.

        A language model's row is its forecast of that position, from those before.
        """
        return self._as(ClassPredictor, "give probabilities by position").probabilities(text, window, sequential)

    def probabilities_many(
        self, texts: Iterable[Content], *, window: int | None = None, sequential: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield what `probabilities` gives for each of any number of texts, as `tag_many` does."""
        model = self._as(ClassPredictor, "give probabilities by position")
        require_texts(texts, "probabilities", self.features)
        return model.probabilities_many(texts, window, sequential)

    def words(self, text: Content) -> list[tuple[int, int]]:
        """For a tagger of words, give the start and end of each. They are the rows of its probabilities and states."""
        return self._as(TagPredictor, "split words").words(text)

    def predict(self, content: Content, *, window: int | None = None, sequential: bool = False) -> np.ndarray:
        """Give a regression's float64 predictions: `[position]` or `[position, target]`, like its training targets."""
        return self._as(RegressionPredictor, "predict numbers").predict(content, window, sequential)

    def predict_many(
        self, contents: Iterable[Content], *, window: int | None = None, sequential: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield what `predict` gives for each of any number of documents, as `tag_many` does."""
        model = self._as(RegressionPredictor, "predict numbers")
        require_texts(contents, "predict", self.features)
        return model.predict_many(contents, window, sequential)

    def hidden_states(self, text: Content, *, window: int | None = None, sequential: bool = False) -> np.ndarray:
        """Give the top layer's states, as float32 `[position, directions * hidden]` with the forward half first."""
        model = self._as(WindowedPredictor, "give states by position")
        return model.hidden_states(text, window, sequential).read()

    def hidden_states_many(
        self, texts: Iterable[Content], *, window: int | None = None, sequential: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield what `hidden_states` gives for each of any number of texts, as `tag_many` does."""
        model = self._as(WindowedPredictor, "give states by position")
        require_texts(texts, "hidden_states", self.features)
        return model.outputs_many(model.reader, texts, window, sequential)

    def iter_hidden_states(
        self, text: Content, *, window: int | None = None, sequential: bool = False
    ) -> Iterator[np.ndarray]:
        """Yield the hidden states in consecutive blocks of rows, for more than fit in memory. They wait on disk."""
        model = self._as(WindowedPredictor, "give states by position")
        return model.hidden_states(text, window, sequential).chunks(size=ROWS_AT_ONCE)

    def tag_files(
        self,
        inputs: Iterable[StrPath] | StrPath,
        out: StrPath | None = None,
        *,
        to: str | None = None,
        format: str = "auto",
        window: int | None = None,
        sequential: bool = False,
        stream: bool = False,
        lookahead: int | None = None,
        **reading: Any,
    ) -> None:
        """Tag files and folders, on standard output or in `out`, which appears only when whole.

        The format is `to`, or else follows the suffix of `out`, or else the input. If the job is killed, the same
        call skips the documents that it had finished, unless `out` is a URL.

        With `stream`, one pipe or file is tagged as by `Model.stream`, and each span goes to standard output as a line
        of JSON as soon as it is final.
        """
        if stream:
            if out not in (None, "-") or window:
                flag, reason = ("--window", "has its own") if window else ("--out", "writes to standard output")
                raise LongRNNError(f"{flag} is given, and --stream {reason}. Drop one of them.")
            tagger = self._as(TagPredictor, "tag a stream")
            tagger.tag_live(_listed(inputs), to, reading | {"format": format}, lookahead)
            return
        if lookahead is not None:
            raise LongRNNError("--lookahead is for --stream. Without that, every position sees its whole document.")
        model = self._as(FilePredictor, "tag")
        with self._output(out) as file:
            model.tag_files(_listed(inputs), file, to, reading | {"format": format}, window, sequential)

    def export(self, out: StrPath) -> None:
        """Write a tagger as an ONNX file, with its encoding and decoding inside. It needs `longrnn[onnx]`."""
        write_onnx(self.path, out)

    def generate(self, prompt: str | Path = "", *, length: int = 500, temperature: float = 1.0, seed: int = 0) -> str:
        """Sample `length` positions from a language model, after `prompt`: a text, or the `Path` of a file.

        A `temperature` of 0 always takes the most probable symbol.
        """
        return "".join(self.iter_generate(prompt, length=length, temperature=temperature, seed=seed))

    def iter_generate(
        self, prompt: str | Path = "", *, length: int = 500, temperature: float = 1.0, seed: int = 0
    ) -> Iterator[str]:
        """Yield the sample that `generate` gives, piece by piece as it is made."""
        source = prompt if isinstance(prompt, Path) else Document(prompt)
        return self._as(LanguagePredictor, "generate").generate(source, length, temperature, seed)

    @overload
    def translate(self, texts: str, *, beam: int = BEAM) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def translate(self, texts: Iterable[str], *, beam: int = BEAM) -> list[str]: ...

    def translate(self, texts: str | Iterable[str], *, beam: int = BEAM) -> str | list[str]:
        """Translate one text by beam search, or several into a list."""
        documents = map(Document, [texts] if isinstance(texts, str) else texts)
        found = list(self._as(Translating, "translate").translate(documents, beam, {}))
        return found[0] if isinstance(texts, str) else found

    def translate_files(
        self, inputs: Iterable[StrPath] | StrPath, out: StrPath | None = None, *, beam: int = BEAM, **reading: Any
    ) -> None:
        """Translate each line of the input, on standard output or in `out`, which appears only when whole."""
        model = self._as(Translating, "translate")
        with self._output(out) as file:
            model.translate_files(_listed(inputs), file, beam, reading)

    def evaluate(
        self,
        data: Sources,
        *,
        format: str = "auto",
        window: int | None = None,
        sequential: bool = False,
        beam: int | None = None,
        tolerance: int | None = None,
        **reading: Any,
    ) -> Scores:
        """Score files or documents of the kind that the model was trained on, as `longrnn eval --json` does.

        `tolerance` is the positions by which an event's onset and offset may be off.
        """
        reading |= {"format": format}
        if window or sequential:
            self._as(WindowedPredictor, "take --window or --sequential")
        if beam is not None:
            return self._as(Translating, "search with --beam").evaluate_with_beam(data, reading, beam)
        if tolerance is not None:
            tagger = self._as(TagPredictor, "take --tolerance")
            return tagger.evaluate_within(data, reading, window, sequential, Stopping(tolerance=tolerance).tolerance)
        return self._as(Predictor, "evaluate").evaluate(data, reading, window, sequential)

    def _output(self, out: StrPath | None) -> contextlib.AbstractContextManager[Path | None]:
        place = None if out is None or out == "-" else locate(out)
        if isinstance(place, Remote) and isinstance(self._source, Remote):
            own = [(self._source / name).path for name in (model_folder.DESCRIPTION, model_folder.WEIGHTS)]
            if place.system.protocol == self._source.system.protocol and place.path in own:
                raise LongRNNError(f"The output, {place}, is also a file of the model. Name another.")
        return remote_output.writing(place)

    def _as(self, kind: type[L], verb: str) -> L:
        require_unforked()
        if not isinstance(self._loaded, kind):
            task = task_named(self.task)
            raise LongRNNError(
                f"{self._source} is {task.noun} (--task {self.task}), which cannot {verb}. Use {task.command} or eval."
            )
        return self._loaded


@functools.lru_cache(maxsize=2)
def _loaded_again(origin: _Origin) -> Model:
    """A pool sends its function anew with every task, so a worker keeps what it has loaded."""
    model = Model(origin.place, **dict(origin.options))
    if model._origin.checksums != origin.checksums:
        raise LongRNNError(
            f"The model in {model._source} has changed since this copy of it was loaded, perhaps by further training. "
            "Load it again, or keep a copy of the model folder for workers to use."
        )
    return model


def _checksums(folder: Path) -> tuple[str | None, ...]:
    """Those that a model folder records of its weights and of their meaning. Loading checks both."""
    about = read_versioned(folder / model_folder.DESCRIPTION, model_folder.FORMAT_VERSION)
    return about.get("weights_sha256"), about.get("description_sha256")


def _listed(inputs: Iterable[StrPath] | StrPath) -> list[StrPath]:
    return [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
