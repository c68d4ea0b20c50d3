"""tox and nox give a runner an environment of its own. hooks/loopwatch_tox.py adds ours to it."""

from types import MappingProxyType

from loopwatch.gate.runners import python_projects
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, text_of


class Tox(RunnerKind):
    name = "tox"
    language = "Python"
    command = r"tox|nox"

    settings = ("tox.ini", "tox.toml", "noxfile.py")
    sections = MappingProxyType({"pyproject.toml": ("tool.tox",)})
    caches = (".tox/", ".nox/")

    def propose(self, project: ProjectFiles) -> str | None:
        """A whole matrix of environments is too slow for each lap, so it is the one of the Python at hand."""
        settings = text_of(project, "tox.ini", "pyproject.toml")
        if not ("[testenv" in settings or "[tool.tox" in settings or "tox.toml" in project.names):
            return None
        # Where the project has an environment with pytest in it, that is quicker, and needs no network.
        if python_projects.program(project, "pytest") not in (None, "pytest"):
            return None
        return "tox -q -e py" if project.runnable("tox") else None

    def prepare(self, request: ReportRequest) -> None:
        python_projects.load_hooks(request)
