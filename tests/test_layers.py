import ast
from pathlib import Path

import pytest

import faa

ROOT = Path(faa.__file__).parent
# From the bottom up. A layer may import those below it, and not those beside it.
LAYERS = [
    {"budget", "errors", "progress"},
    {"devices", "images", "settings", "storage"},
    {"augment"},
    {"data", "models", "runs"},
    {"training"},
    {"search", "export"},
    {"compare"},
    {"report"},
    {"api"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def layer(file):
    return file.relative_to(ROOT).parts[0].removesuffix(".py")


def test_imports_point_down():
    upward = [
        (file, module)
        for file in ROOT.rglob("*.py")
        for module in imports(file)
        if module.startswith("faa.") and (target := module.split(".")[1]) != layer(file)
        if LEVEL[target] >= LEVEL[layer(file)]
    ]
    assert not upward


@pytest.mark.parametrize(
    ("library", "homes"),
    [
        ("ray", ("search/cluster.py", "search/actors.py")),
        ("hyperopt", ("search/tpe.py",)),
        ("numba", ("augment/packed.py",)),
        ("rich", ("cli/", "report/")),
        ("matplotlib", ("report/",)),
    ],
)
def test_libraries_stay_where_they_belong(library, homes):
    users = [file for file in ROOT.rglob("*.py") if any(module.split(".")[0] == library for module in imports(file))]
    assert users
    assert all(file.relative_to(ROOT).as_posix().startswith(homes) for file in users)
