"""Playwright is heard by one more reporter, hooks/playwright.cjs. It is not narrowed."""

from loopwatch.gate.runners import node_projects
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind


class Playwright(RunnerKind):
    name = "Playwright"
    language = node_projects.LANGUAGE
    command = r"playwright test"

    support = ("*-snapshots/",)
    settings = ("playwright.config.*", "playwright.*.config.*", "playwright-ct.config.*")
    caches = ("/test-results/", ".last-run.json", "playwright-report/", "blob-report/", "playwright/.cache/")

    def propose(self, project: ProjectFiles) -> str | None:
        return "npx playwright test" if node_projects.depends_on(project, "@playwright/test") else None

    def prepare(self, request: ReportRequest) -> None:
        node_projects.load_hooks(request)
