"""mocha is heard and narrowed by hooks/mocha.cjs."""

from types import MappingProxyType

from loopwatch.gate.runners import node_projects
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind


class Mocha(RunnerKind):
    name = "mocha"
    language = node_projects.LANGUAGE
    command = r"_?mocha"

    settings = (".mocharc.*", "test/mocha.opts")
    sections = MappingProxyType({"package.json": ("mocha",)})

    def propose(self, project: ProjectFiles) -> str | None:
        return "npx mocha" if node_projects.depends_on(project, "mocha") else None

    def prepare(self, request: ReportRequest) -> None:
        node_projects.load_hooks(request)
