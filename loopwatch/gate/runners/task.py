"""Task starts a runner, unless a task's `sources` are as they were when it last ran."""

import re

from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, text_of

_FILES = ("Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml", "Taskfile.dist.yml")


class GoTask(RunnerKind):
    name = "Task"
    language = "any"
    command = r"task test"

    build = _FILES
    caches = (".task/",)

    def propose(self, project: ProjectFiles) -> str | None:
        has_test_task = re.search(r"(?m)^ {1,4}test:", text_of(project, *_FILES))
        return "task test" if has_test_task and project.runnable("task") else None

    def prepare(self, request: ReportRequest) -> None:
        # Task keeps its checksums there. In a new folder it finds none, and so runs every task.
        request.env["TASK_TEMP_DIR"] = str(request.folder / "task")
        # What it has downloaded is not to be fetched again each time.
        request.env.setdefault("TASK_REMOTE_DIR", str(request.root / ".task"))
