"""The package's structure: layers, wings that know nothing of each other, and no circles."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import longrnn
from longrnn import registry
from tests.support import run_python

ROOT = Path(longrnn.__file__).parent
FILES = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.rglob("*.py")}
FILES = {name.removesuffix(".__init__"): path for name, path in FILES.items()}
SOURCES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in FILES.items()}
WINGS = [name.removeprefix("longrnn.") for name in registry.WINGS]
LAYERS = [
    ("cli", "demo"),
    ("api", "fitting", "folds"),
    tuple(WINGS),
    *(("report",), ("tasks",), ("model",), ("export",), ("training",), ("processes",), ("runtime",), ("storage",)),
    *(("nn",), ("stitch",), ("kernels",), ("hardware",), ("data",), ("files",), ("config",), ("system",)),
]
"""From the top. The other loose modules are below them all."""


def imports_of(tree):
    """The package's modules that a source imports anywhere: also late, or only for its types."""
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            whole = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in SOURCES else node.module for name in whole}
    return found & SOURCES.keys() - {"longrnn"}


def layer(module):
    package = module.split(".")[1]
    return next((index for index, names in enumerate(LAYERS) if package in names), len(LAYERS))


IMPORTS = {name: imports_of(tree) for name, tree in SOURCES.items() if name not in ("longrnn", "longrnn.__main__")}


@pytest.mark.parametrize(
    "code",
    ["import longrnn.nn.stack", "from longrnn.nn import stack", "def late():\n from longrnn.nn.stack import Stack"],
)
def test_every_way_to_import_is_seen(code):
    assert imports_of(ast.parse(code)) == {"longrnn.nn.stack"}


def test_imports_point_down_only():
    assert [(name, other) for name, others in IMPORTS.items() for other in others if layer(other) < layer(name)] == []


def test_there_is_no_circle_of_imports():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(IMPORTS)


@pytest.mark.parametrize("wing", WINGS)
def test_nothing_outside_a_wing_names_it_but_one_line(wing):
    outside = (path for path in FILES.values() if path.relative_to(ROOT).parts[0] != wing)
    pattern = re.compile(rf"longrnn\.{wing}\b|from longrnn import .*\b{wing}\b")
    lines = [(path.name, line.strip()) for path in outside for line in path.read_text().splitlines()]
    assert [pair for pair in lines if pattern.search(pair[1])] == [("registry.py", f'"longrnn.{wing}",')]


def test_few_files_outside_their_wing_speak_of_genes():
    word = re.compile(r"(?<![a-z])(gene|genetic|codon|exon|strand)s?(?![a-z])", re.IGNORECASE)
    outside = (path for path in ROOT.rglob("*.*") if not {"genomes", "__pycache__"} & set(path.relative_to(ROOT).parts))
    naming = [path.name for path in outside if word.search(path.read_text(encoding="utf-8"))]
    assert 0 < len(naming) <= 4, naming


def test_all_that_the_wings_refer_to_exists():
    references = re.findall(r"'(longrnn\.[\w.]+:\w+)'", repr(registry.wings()))
    assert len(references) > 50 and all(callable(registry.load(reference)) for reference in references)
    formats = registry.formats().values()
    assert {each.scheme for each in formats} <= registry.schemes().keys()
    assert {each.read_as for each in formats} <= {None, *registry.readable()}
    assert {each.results_as for each in formats} <= {None, *registry.writable()}


def test_the_data_side_imports_no_jax_and_the_settings_no_numpy():
    code = (
        "import sys, longrnn.config as config; config.Config.of({'format': 'jsonl'}); print('numpy' in sys.modules);"
        "import longrnn; longrnn.data.Lanes, longrnn.train, longrnn.Document; print('jax' in sys.modules)"
    )
    assert run_python("-c", code).stdout.split() == ["False", "False"]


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
    assert [(name, node.lineno) for name, tree in SOURCES.items() for node in ast.walk(tree) if is_joined(node)] == []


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
