"""mocha is heard and narrowed by gate/hooks/mocha.cjs."""

from types import MappingProxyType

from loopwatch.runners import node_projects
from loopwatch.runners.hearing import ReportRequest
from loopwatch.runners.kind import ProjectFiles, RunnerKind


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
