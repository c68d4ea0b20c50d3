"""Keeps coverage.py from measuring these hooks, which would lower a project's total."""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import Any

_HOOKS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "*")
_searching = False


def spec_that_omits_the_hooks() -> Any:
    """Finds the `coverage` package, and has it patched once it is loaded."""
    global _searching
    if _searching:  # The search asks our own finder again.
        return None
    _searching = True
    try:
        spec: Any = find_spec("coverage")
    finally:
        _searching = False
    # A project's own folder of reports may have that name too.
    if spec is None or not hasattr(spec.loader, "get_source") or not spec.has_location:
        return None
    load = spec.loader.exec_module

    def load_and_patch(module: Any) -> None:
        load(module)
        if module.__name__ == "coverage" and hasattr(getattr(module, "Coverage", None), "set_option"):
            _omit_the_hooks(module.Coverage)

    spec.loader.exec_module = load_and_patch
    return spec


def _omit_the_hooks(coverage_class: Any) -> None:
    start = coverage_class.start

    def start_without_the_hooks(coverage: Any) -> Any:
        omitted = coverage.get_option("run:omit") or []
        if _HOOKS not in omitted:
            coverage.set_option("run:omit", [*omitted, _HOOKS])
        return start(coverage)

    coverage_class.start = start_without_the_hooks
