"""No module leads back to itself, even by an import inside a function or one for the type checker."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imported_by(path, modules):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


def test_no_import_goes_round_in_a_circle():
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "loopwatch").rglob("*.py")
    }
    graph = {name: modules.keys() & imported_by(path, modules) for name, path in modules.items()}
    assert "loopwatch.tui.actions" in graph["loopwatch.tui.app"]
    TopologicalSorter(graph).prepare()  # It raises CycleError, which names the circle.
