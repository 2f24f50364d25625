import ast
from pathlib import Path
from typing import NamedTuple

import pytest
from longrnn.format_table import FORMATS

import longrnn
from longrnn import registry
from longrnn.data.encoders import ENCODERS
from longrnn.data.labels import SCHEMES
from tests.support import run_python

ROOT = Path(longrnn.__file__).parent
SOURCES = {
    path.relative_to(ROOT).as_posix(): ast.parse(path.read_text(encoding="utf-8")) for path in ROOT.rglob("*.py")
}
LAYERS = [
    *(
        "cli",
        "demo",
        "api",
        "fitting",
        "model",
        "export",
        "report",
        "tasks",
        "training",
        "processes",
        "runtime",
        "storage",
        "nn",
        "stitch",
    ),
    *("kernels", "hardware", "data", "encoders", "labels", "raw", "formats", "config", "system"),
]


def layer(module):
    name = [*module.split("."), ""][1]
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def module_of(path):
    return "longrnn." + path.removesuffix(".py").replace("/", ".")


def upward_imports(path, tree):
    """What a module imports from the layers above its own."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names += [prefix + alias.name for alias in node.names]
    return [name for name in names if name.startswith("longrnn.") and layer(name) < layer(module_of(path))]


def test_imports_point_down_only():
    layered = {path: tree for path, tree in SOURCES.items() if path not in ("__init__.py", "__main__.py")}
    assert [(path, name) for path, tree in layered.items() for name in upward_imports(path, tree)] == []


@pytest.mark.parametrize(
    "code",
    ["import longrnn.nn.stack", "from longrnn import nn", "def late():\n from longrnn.nn.stack import Stack"],
)
def test_an_import_is_upward_only_from_a_lower_layer(code):
    assert len(upward_imports("data/lanes.py", ast.parse(code))) == 1
    assert len(upward_imports("in_no_layer.py", ast.parse(code))) == 1
    assert upward_imports("training/loop.py", ast.parse(code)) == []


def test_the_data_side_imports_no_jax():
    code = "import sys, longrnn; longrnn.data.Lanes, longrnn.train, longrnn.Document; print('jax' in sys.modules)"
    assert run_python("-c", code).stdout == "False\n"


class Concept(NamedTuple):
    """Something that has variants, among which only its `home` may choose."""

    home: tuple
    names: set
    """Of its variants."""
    classes: tuple
    """How the references to its variants' classes begin."""


def file_of(reference):
    return reference.partition(":")[0].removeprefix("longrnn.").replace(".", "/") + ".py"


def family(base):
    """References to the class of that name, and to all that derive from it."""
    found = []
    for path, tree in SOURCES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and node.name == base:
                found.append(f"{module_of(path)}:{base}")
            elif isinstance(node, ast.ClassDef) and base in map(ast.unparse, node.bases):
                found += family(node.name)
    return tuple(found)


CONCEPTS = {
    "task": Concept(("tasks/", "registry.py"), set(registry.TASKS), ("longrnn.tasks.",)),
    "scheme": Concept(("labels/",), set(SCHEMES), ("longrnn.data.labels.",)),
    "format": Concept(("formats/", "format_table.py"), set(FORMATS), ()),
    "encoder": Concept(("encoders/",), set(), ENCODERS),
    "cell": Concept(
        (*map(file_of, registry.CELLS.values()), "registry.py"), set(registry.CELLS), tuple(registry.CELLS.values())
    ),
    "backend": Concept(("kernels/", "registry.py"), {*registry.KERNELS, "portable"}, family("Portable")),
}


def strings(node):
    """A string literal, or those in a literal collection."""
    items = getattr(node, "elts", [node])
    return {item.value for item in items if isinstance(item, ast.Constant) and isinstance(item.value, str)}


def is_switch(node, name, concept, imported):
    def is_variant(tested):
        references = (imported.get(part.id, "") for part in ast.walk(tested) if isinstance(part, ast.Name))
        return any(reference.startswith(concept.classes) for reference in references)

    match node:
        case ast.Compare(left=ast.Call(func=ast.Name(id="type")), comparators=[tested]):
            return is_variant(tested)
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[container]):
            return bool(strings(container) & concept.names)
        case ast.Compare(left=left, comparators=others):
            return any(strings(side) & concept.names for side in (left, *others))
        case ast.MatchValue(value=value):
            return bool(strings(value) & concept.names)
        case ast.Dict(keys=[_, _, *_] as keys):
            return all(strings(key) & concept.names for key in keys)
        case ast.Call(func=ast.Name(id="isinstance" | "issubclass"), args=[_, tested]) | ast.MatchClass(cls=tested):
            return is_variant(tested)
        case ast.Call(func=ast.Name(id="getattr" | "hasattr"), args=[subject, ast.Constant(), *_]):
            return ast.unparse(subject).endswith(name)
    return False


def switches(path, tree):
    """The concepts that a module switches on, outside their homes. An `assert` chooses nothing, and does not count."""
    nodes = list(ast.walk(tree))
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    imported = {alias.asname or alias.name: f"{node.module}:{alias.name}" for node in imports for alias in node.names}
    asserted = {part for node in nodes if isinstance(node, ast.Assert) for part in ast.walk(node)}
    return {
        name
        for name, concept in CONCEPTS.items()
        if not path.startswith(concept.home)
        and any(is_switch(node, name, concept, imported) for node in nodes if node not in asserted)
    }


def test_no_module_switches_on_a_concept_outside_its_home():
    assert [(path, name) for path, tree in SOURCES.items() for name in switches(path, tree)] == []


@pytest.mark.parametrize(
    ("concept", "code"),
    [
        ("task", "config.data.task != 'lm'"),
        ("task", "from longrnn.tasks.tag.predict import TagPredictor\nisinstance(model, TagPredictor)"),
        ("scheme", "raw.scheme in ('tokens', 'other')"),
        ("scheme", "{'genes': 1, 'rows': 2}.get(raw.scheme)"),
        ("scheme", "from longrnn.data.labels.rows import Rows as R\ntype(scheme) is R"),
        ("scheme", "getattr(stored.scheme, 'labels', ())"),
        ("format", "raw.formats == ['conll']"),
        ("format", "match to:\n case 'csv' | 'other': pass"),
        ("encoder", "from longrnn.recordings.encoder import Scaler\nisinstance(x, int | Scaler)"),
        ("encoder", "from longrnn.recordings.encoder import Scaler\nmatch x:\n case Scaler(): pass"),
        ("encoder", "hasattr(data.encoder, 'names')"),
        ("cell", "3 if 'gru' == shape.cell else 4"),
        ("backend", "kernel == 'native'"),
        ("backend", "from longrnn.kernels.portable import Portable\nisinstance(backend, Portable)"),
    ],
)
def test_a_switch_is_found_everywhere_but_at_home(concept, code):
    assert switches("elsewhere.py", ast.parse(code)) == {concept}
    assert switches(CONCEPTS[concept].home[0], ast.parse(code)) == set()


def test_what_only_resembles_a_switch_is_not_one():
    code = "from longrnn.files.parts import Rows\nisinstance(part, Rows)\n'text' in record\nassert task == 'lm'"
    assert switches("elsewhere.py", ast.parse(code)) == set()


def is_joined(node):
    """Whether this is `a, b = x, y`, and no swap: in one of those, every target is read by another's value."""
    if not (isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple)):
        return False
    values = node.value.elts
    if not isinstance(node.targets[0], ast.Tuple) or any(isinstance(value, ast.Starred) for value in values):
        return False
    reads = [{ast.unparse(part) for part in ast.walk(value)} for value in values]
    return not all(
        any(ast.unparse(target) in read for other, read in enumerate(reads) if other != index)
        for index, target in enumerate(node.targets[0].elts)
    )


def test_no_assignment_joins_unrelated_values():
    assert [(path, node.lineno) for path, tree in SOURCES.items() for node in ast.walk(tree) if is_joined(node)] == []


@pytest.mark.parametrize(
    ("code", "joined"),
    [
        ("a, b = x, y", True),
        ("self.a, self.b = self.a + 1, self.a", True),
        ("(a, b), c = f(), 0", True),
        ("a, b = b, a", False),
        ("r['a'], r['b'] = n - r['b'], n - r['a']", False),
        ("a, b = f()", False),
        ("a, b, c = *f(), 0", False),
        ("pair = x, y", False),
    ],
)
def test_joined_assignments_are_told_from_swaps_and_unpacking(code, joined):
    assert is_joined(ast.parse(code).body[0]) == joined
