"""jest is heard and narrowed by hooks/jest.cjs."""

from types import MappingProxyType

from loopwatch.gate.runners import node_projects
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind


class Jest(RunnerKind):
    name = "jest"
    language = node_projects.LANGUAGE
    command = r"jest|react-scripts test"

    support = node_projects.scripts_named("jest[.-]setup", "setup[.-]jest")
    settings = tuple(
        f"jest.{part}{kind}.*" for part in ("", "*.") for kind in ("config", "workspace", "projects")
    )
    sections = MappingProxyType({"package.json": ("jest",)})

    def propose(self, project: ProjectFiles) -> str | None:
        return "npx jest" if node_projects.depends_on(project, "jest") else None

    def prepare(self, request: ReportRequest) -> None:
        node_projects.load_hooks(request)
