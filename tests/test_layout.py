import ast
from pathlib import Path

import longrnn
from tests.support import run_python

ROOT = Path(longrnn.__file__).parent
LAYERS = [
    *(
        "cli",
        "demo",
        "api",
        "fitting",
        "model",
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


def test_imports_point_down_only():
    upward = []
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py", ROOT / "__main__.py"}:
        module = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = [prefix + alias.name for alias in node.names]
                upward += [(module, n) for n in names if n.startswith("longrnn.") and layer(n) < layer(module)]
    assert upward == []


def test_the_data_side_imports_no_jax():
    code = "import sys, longrnn; longrnn.data.Lanes, longrnn.train, longrnn.Document; print('jax' in sys.modules)"
    assert run_python("-c", code).stdout == "False\n"


def test_every_public_name_exists():
    for package in (longrnn, longrnn.data, longrnn.nn, longrnn.stitch):
        assert all(getattr(package, name).__doc__ for name in package.__all__)
