"""Imports point one way."""

import ast
from pathlib import Path

import lsde

PACKAGE = Path(lsde.__file__).parent
LAYERS = [
    {"exceptions", "limits"},
    {"runtime"},
    {"data", "sdp"},
    {"neighbors"},
    {"graph"},
    {"outliers", "solve"},
    {"sample", "place", "datasets"},
    {"skeleton", "metrics", "groups"},
    {"embed", "parameters"},
    {"recipes"},
    {"stages"},
    {"pipeline"},
    {"stream"},
    {"io"},
    {"estimators", "study"},
    {"plot"},
    {"__init__"},
]
LEVEL = {name: level for level, layer in enumerate(LAYERS) for name in layer}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + alias.name).split(".") for alias in node.names)


def test_each_layer_imports_only_from_those_below():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for top, *rest in imported_modules(path):
            assert top != "lsde" or rest[0] == own or LEVEL[rest[0]] < LEVEL[own], (path, rest)
            assert (own, top) != ("sdp", "sklearn")


def test_the_modules_at_the_top_are_the_public_ones_and_the_fit():
    public = {"__init__", "datasets", "exceptions", "limits", "groups", "metrics", "stages"}
    assert {path.stem for path in PACKAGE.glob("*.py")} == public | {"parameters", "pipeline"}
