"""The layout of docs/contributing.md."""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import faa

ROOT = Path(faa.__file__).parent
# From the bottom up. A layer may import those below it, and not those beside it.
LAYERS = [
    {"errors", "machine", "progress", "seeds"},
    {"devices", "images", "notebook", "settings", "storage"},
    {"augment", "budget", "recall"},
    {"data", "models"},
    {"runs"},
    {"parallel"},
    {"training"},
    {"evaluation", "export"},
    {"search"},
    {"adapt"},
    {"report"},
    {"commands"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def sources_under(root):
    return {
        ".".join(("faa", *file.relative_to(root).with_suffix("").parts)): file.read_text(encoding="utf-8")
        for file in root.rglob("*.py")
    }


def imported(module, source):
    """Every dotted name that it imports, in functions and for type checking too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{base}.{alias.name}" for alias in node.names)


def graph_of(sources):
    """Each module's imports among the others. The version is a constant, and imports nothing."""

    def home(name):
        return next((found for found in (name, f"{name}.__init__") if found in sources), None) or home(
            name.rpartition(".")[0]
        )

    return {
        module: {
            home(name) for name in imported(module, source) if name.split(".")[0] == "faa" and name != "faa.__version__"
        }
        for module, source in sources.items()
    }


def upward_imports(graph):
    return [
        (module, target)
        for module, targets in graph.items()
        for target in targets
        if (there := target.split(".")[1]) != (here := module.split(".")[1]) and LEVEL[there] >= LEVEL[here]
    ]


def circle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


SOURCES = sources_under(ROOT)


def test_imports_point_down_and_form_no_circle():
    graph = graph_of(SOURCES)
    assert upward_imports(graph) == []
    assert circle_in(graph) is None


@pytest.mark.parametrize(
    "line",
    [
        "import faa.search.folds",
        "import faa",
        "from faa import search",
        "from faa import train_model",
        "from faa.search import folds",
        "from ..search.folds import split",
        "def later():\n    from faa.models.beta_range import BetaRange",
    ],
)
def test_an_upward_import_is_found_in_any_form(line):
    graph = graph_of(SOURCES | {"faa.data.labels": line})
    assert [module for module, _ in upward_imports(graph)] == ["faa.data.labels"]


@pytest.mark.parametrize("line", ["from faa.data import loading", "from . import loading", "from .loading import Data"])
def test_a_circle_within_a_package_is_found(line):
    assert {"faa.data.labels", "faa.data.loading"} <= set(circle_in(graph_of(SOURCES | {"faa.data.labels": line})))


@pytest.mark.parametrize(
    ("library", "homes"),
    [
        ("ray", ("faa.parallel.",)),
        ("hyperopt", ("faa.search.tpe",)),
        ("numba", ("faa.augment.kernels.",)),
        ("timm", ("faa.models.timm_networks",)),
        ("rich", ("faa.cli.", "faa.report.")),
        ("matplotlib", ("faa.report.",)),
    ],
)
def test_libraries_stay_where_they_belong(library, homes):
    users = [
        module
        for module, source in SOURCES.items()
        if any(name.split(".")[0] == library for name in imported(module, source))
    ]
    assert users
    assert [module for module in users if not module.startswith(homes)] == []


def test_the_transform_loads_no_heavy_library():
    code = "import sys, faa; faa.PolicyTransform('cifar10'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ray", "hyperopt", "pandas", "matplotlib", "timm"} & set(loaded)


def test_scipys_statistics_load_only_when_they_are_used():
    code = "import sys, faa.commands.evaluate, faa.commands.predict; print(*sys.modules)"
    assert "scipy.stats" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
