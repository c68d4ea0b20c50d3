"""unittest, and Django's runner on top of it, are heard and narrowed by hooks/loopwatch_unittest.py."""

import re
import shlex

from loopwatch.gate.runners import python_projects
from loopwatch.gate.runners.check_run import HOOKS, ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, has_any

# For `PYTHONPATH=src python -m unittest`, which would otherwise leave the hook out.
_STAND_IN = f"""hooks={shlex.quote(str(HOOKS))}
case " $* " in *" -m unittest "* | *"manage.py test "*)
  case $PYTHONPATH in *"$hooks"*) ;; *) export PYTHONPATH="$hooks${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
esac"""


class Unittest(RunnerKind):
    name = "unittest"
    language = "Python"
    command = r"unittest|(manage\.py|django-admin) test"

    shadows = ("/unittest.py", "/unittest/", "/src/unittest.py", "/src/unittest/")

    def propose(self, project: ProjectFiles) -> str | None:
        if not python_projects.is_python(project) or python_projects.mentions_pytest(project):
            return None
        python = python_projects.program(project, "python") or "python3"
        if "manage.py" in project.names:
            return f"{python} manage.py test"
        # pytest runs tests of either style, so it is the safer guess wherever it is installed.
        if python_projects.program(project, "pytest") or not python_projects.has_tests(project):
            return None
        for folder in ("tests", "test"):
            if has_any(project, folder) and project.read(f"{folder}/__init__.py") is None:
                return f"{python} -m unittest discover -s {folder}"
        return f"{python} -m unittest"

    def prepare(self, request: ReportRequest) -> None:
        python_projects.load_hooks(request)
        if "PYTHONPATH=" in request.command and re.search(self.command, request.command):
            for program in ("python", "python3"):
                request.stand_in(program, _STAND_IN)
