"""vitest is heard and narrowed by a reporter, hooks/vitest.mjs."""

from loopwatch.gate.runners import node_projects
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind


class Vitest(RunnerKind):
    name = "vitest"
    language = node_projects.LANGUAGE
    command = r"vitest"

    support = node_projects.scripts_named("vitest[.-]setup", "setup[.-]vitest")
    settings = tuple(
        f"vitest.{part}{kind}.*" for part in ("", "*.") for kind in ("config", "workspace", "projects")
    )
    mixed = node_projects.scripts_named("vite.config")

    def propose(self, project: ProjectFiles) -> str | None:
        return "npx vitest run" if node_projects.depends_on(project, "vitest") else None

    def prepare(self, request: ReportRequest) -> None:
        node_projects.load_hooks(request)
