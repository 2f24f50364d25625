"""The page of the Python API. A name that it shows stays supported, so each class's members are listed here by hand."""

import ast
import dataclasses
import functools
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import longrnn
from longrnn import registry
from longrnn.cli.flags import docstrings_of

INTRODUCTION = """\
# Python reference

Every public name, with its arguments and defaults. [The Python guide](python.md) has examples, and
[Commands and settings](settings.md) lists what `**settings` and `**reading` take.

A *position* is one character, word, base or row of a document. A *lane* is one of the sequences that run side by side,
and a *window* is the positions of a lane that are on the device at once. A *carry* is the state that a layer hands from
one window to the next, and a *seam* is all the carries at a window's edge. A *sweep* is one pass over a document's
windows, and *remat* recomputes activations to save memory. `[position, class]` gives the axes of an array.

Contents: [longrnn](#longrnn), [Models](#models), [longrnn.nn](#longrnnnn), [longrnn.data](#longrnndata) and
[longrnn.stitch](#longrnnstitch)."""

MEMBERS = {
    "CrossValidation": "scores mean std runs groups",
    "Plan": " ".join(field.name for field in dataclasses.fields(longrnn.Plan)),
    "Model": "task labels classes features path scores history evaluate warm_up",
    "Context": "run pool dropout uniform add_loss output fold unfold training features",
    "Layer": "initial_carry __call__",
    "Seam": "forward backward",
    "Sizes": "ids features classes stride",
    "Stack": "__call__ fresh_seam",
    "Batch": "windows positions count",
    "Lanes": "batch encode id_count feature_count classes",
    "Window": "inputs starts ends targets weights noise",
}
"""The attributes and methods that are shown for each class that has any."""

_MADE_BY_LONGRNN = ("Batch", "Context", "CrossValidation", "Layer", "Model", "Plan", "Sizes", "Window")
"""The classes whose constructors users do not call."""

MODELS = {
    "A tagger": (
        "longrnn.tasks.tag.model:Tagger",
        "tag tag_many iter_spans stream words export probabilities probabilities_many "
        "hidden_states hidden_states_many iter_hidden_states tag_files tag_table",
    ),
    "A gene finder": ("longrnn.genomes.finder.model:GeneFinder", "adapt"),
    "A classifier": ("longrnn.tasks.classify.model:Classifier", "classify classify_many"),
    "A regression by position": ("longrnn.tasks.regress.model:Regressor", "predict predict_many"),
    "A regression by document": ("longrnn.tasks.classify.model:DocumentRegressor", "predict predict_many"),
    "A language model": ("longrnn.tasks.lm.model:LanguageModel", "generate iter_generate"),
    "A translator": ("longrnn.text.seq2seq.model:TranslationModel", "translate translate_files"),
}
"""Each kind of model, with its class and the methods that are described under it. The classes' names are not public."""


def blocks() -> Iterator[str]:
    """Yield the page's blocks of Markdown: the names of each public package, and the kinds of model."""
    yield INTRODUCTION
    yield from _package(longrnn)
    yield from _models()
    for package in (longrnn.nn, longrnn.data, longrnn.stitch):
        yield from _package(package)


def _package(package: Any) -> Iterator[str]:
    """Yield a section for each function in a package's `__all__`, and then for each class."""
    yield f"## {package.__name__}"
    values = {name: getattr(package, name) for name in package.__all__}
    for name, value in sorted(values.items(), key=lambda item: inspect.isclass(item[1])):
        if inspect.ismodule(value):
            continue
        yield f"### {name}"
        if name not in _MADE_BY_LONGRNN and not (inspect.isclass(value) and issubclass(value, Exception)):
            yield _signature(f"{package.__name__}.{name}", value)
        yield _docstring(value)
        yield from _members(value, name.lower(), MEMBERS.get(name, ""))


def _models() -> Iterator[str]:
    """Yield a section for each kind of model, which only names the methods that it shares with a tagger."""
    yield "## Models"
    yield "Every model has the members of [Model](#model). Its task decides its further methods."
    tagger_place, tagger_methods = MODELS["A tagger"]
    tagger = registry.load(tagger_place)
    for title, (place, methods) in MODELS.items():
        kind = registry.load(place)
        yield f"### {title}"
        yield _docstring(kind)
        shared = [name for name in tagger_methods.split() if hasattr(kind, name) and name != "export"]
        if tagger in kind.__bases__:
            yield "It is [a tagger](#a-tagger), but has no stream and no ONNX graph."
        elif shared and kind is not tagger:
            listed = ", ".join(f"`{name}`" for name in shared)
            yield textwrap.fill(f"Like [a tagger](#a-tagger), it has {listed}.", 120)
        yield from _members(kind, "model", methods)
    stream = registry.load("longrnn.tasks.tag.stream:Stream")
    yield "### A stream"
    yield _docstring(stream)
    yield from _members(stream, "stream", "lookahead feed close")


def _members(kind: type, instance: str, names: str) -> Iterator[str]:
    """Yield a table of the named attributes of a class, and then its named methods as they are called on `instance`."""
    methods = [name for name in names.split() if inspect.isfunction(getattr(kind, name, None))]
    rows = [f"| `{name}` | {_attribute(kind, name)} |" for name in names.split() if name not in methods]
    if rows:
        yield "\n".join(["| Attribute | Meaning |", "|---|---|", *rows])
    for name in methods:
        yield _signature(instance if name == "__call__" else f"{instance}.{name}", getattr(kind, name))
        yield _docstring(getattr(kind, name))


def _attribute(kind: type, name: str) -> str:
    """Give the docstring of a field, a property, or an attribute that the constructor sets, on one line."""
    member = getattr(kind, name, None)
    if isinstance(member, property | functools.cached_property):
        text = member.__doc__
    else:
        text = docstrings_of(kind).get(name) or _assigned(kind).get(name)
    if text is None:
        raise SystemExit(f"{kind.__name__}.{name} has no docstring. Write one.")
    return " ".join(text.split()).replace("|", "\\|")


def _assigned(kind: type) -> dict[str, str]:
    """Read the docstrings that follow the assignments to attributes in a class's methods."""
    nodes = ast.walk(ast.parse(inspect.getsource(kind)))
    statements = [each for node in nodes if isinstance(node, ast.FunctionDef) for each in node.body]
    found = {}
    for pair in itertools.pairwise(statements):
        match pair:
            case (
                ast.Assign(targets=[ast.Attribute(attr=name)]) | ast.AnnAssign(target=ast.Attribute(attr=name)),
                ast.Expr(value=ast.Constant(value=str(text))),
            ):
                found[name] = text
    return found


def _signature(name: str, value: Any) -> str:
    """Show a call with its defaults. Annotations are left out, since they name private types."""
    function: Any = value
    if inspect.isclass(value):
        function = getattr(value, "__new__" if issubclass(value, tuple) else "__init__")
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name not in ("self", "_cls"):
            parameters.append(parameter.replace(annotation=parameter.empty))
    call = re.sub(r"<class '(?:\w+\.)*(\w+)'>", r"\1", f"{name}{inspect.Signature(parameters)}")
    lines = textwrap.fill(call, 110, subsequent_indent="    ", break_on_hyphens=False)
    return f"```py\n{lines}\n```"


def _docstring(value: object) -> str:
    """Give a docstring as Markdown, in which the entries of a section such as `Args:` are a list."""
    text = inspect.getdoc(value) or ""
    text = re.sub(r"^    (\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    text = re.sub(r"^ {8}", "  ", text, flags=re.MULTILINE)
    text = text.replace("Keyword Args:\n", "Further keywords:\n\n")
    return text.replace("Args:\n", "")
