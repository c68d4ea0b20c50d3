"""Node's own runner is heard and narrowed by hooks/node_test.cjs."""

from types import MappingProxyType

from loopwatch.gate.runners import node_projects
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind


class NodeTest(RunnerKind):
    name = "node --test"
    language = node_projects.LANGUAGE
    command = r"(node|tsx)( \S+)*? --test"

    tests = node_projects.scripts_named("*_test", "test/**/*-test", "/test")
    settings = ("node.config.json",)
    # ava has no file of its own here: it is heard by its summary line.
    sections = MappingProxyType({"package.json": ("ava",)})

    def propose(self, project: ProjectFiles) -> str | None:
        scripts = (name for name in project.names if name.endswith((".test.js", ".test.mjs", ".test.cjs")))
        if any("node:test" in (project.read(name) or "") for name in scripts):
            return "node --test"
        return "node --test" if {"package.json", "test"}.issubset(project.names) else None

    def prepare(self, request: ReportRequest) -> None:
        node_projects.load_hooks(request)
