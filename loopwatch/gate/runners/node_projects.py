"""What the JavaScript runners share: reading package.json, and how the hooks are loaded."""

import json
from typing import Any

from loopwatch.gate.runners.check_run import HOOKS, ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles

LANGUAGE = "JavaScript"
_ENDINGS = ("js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts")


def scripts_named(*stems: str) -> tuple[str, ...]:
    """Returns a pattern for each stem, with each ending that a script can have."""
    return tuple(f"{stem}.{ending}" for stem in stems for ending in _ENDINGS)


def package_table(project: ProjectFiles, key: str) -> dict[str, Any]:
    try:
        return dict(json.loads(project.read("package.json") or "")[key])
    except (ValueError, LookupError, TypeError):
        return {}


def depends_on(project: ProjectFiles, package: str) -> bool:
    return any(package in package_table(project, key) for key in ("devDependencies", "dependencies"))


def load_hooks(request: ReportRequest) -> None:
    option = f"--require {json.dumps(str(HOOKS / 'node.cjs'), ensure_ascii=False)}"
    if option not in request.env.get("NODE_OPTIONS", ""):
        request.add("NODE_OPTIONS", option, " ")
