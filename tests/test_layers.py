"""Imports run one way, in the order that docs/architecture.md gives."""

import ast
import graphlib
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "src" / "clicklogit"
LAYERS = [
    "_kernels",
    "_display",
    "_glm",
    "_solvers",
    "_search",
    "_io",
    "_features",
    "_targets",
    "_model",
    "_evaluate",
    "_dask",
    "_train",
    "_export",
    "_sklearn",
]
# The lowest layer that may import each heavy library.
FIRST_USERS = {
    "sklearn": "_sklearn",
    "pyarrow": "_io",
    "dask": "_dask",
    "distributed": "_dask",
}


def height(name):
    """Everything else is a public client, above all the layers."""
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def imports(path):
    package = path.relative_to(SOURCE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ["clicklogit", *package[: len(package) + 1 - node.level]] if node.level else []
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)


@pytest.mark.parametrize(
    "path", sorted(SOURCE.rglob("*.py")), ids=lambda p: str(p.relative_to(SOURCE))
)
def test_a_module_imports_nothing_from_above(path):
    own = height(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
    for name in imports(path):
        if name == ["sklearn", "exceptions", "ConvergenceWarning"]:  # imported only to warn
            continue
        layer = name[1] if name[0] == "clicklogit" else FIRST_USERS.get(name[0], "_kernels")
        assert height(layer) <= own, ".".join(name)
        assert name[0] == "clicklogit" or not any(p[0] == "_" != p[1] for p in name[1:]), name


def test_every_private_package_is_a_layer():
    assert {path.parent.name for path in SOURCE.glob("_*/__init__.py")} <= set(LAYERS)


def test_no_module_imports_itself_by_way_of_another():
    """Late imports count too. A package stands for its `__init__`."""
    paths = {module_name(path): path for path in SOURCE.rglob("*.py")}
    graph = {}
    for module, path in paths.items():
        found = ({".".join(name[:n]) for n in (len(name), len(name) - 1)} for name in imports(path))
        graph[module] = {max(names & paths.keys(), key=len, default=None) for names in found}
        graph[module] -= {None, module}
    graphlib.TopologicalSorter(graph).prepare()


def module_name(path):
    parts = path.relative_to(SOURCE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")
