"""What the Ruby runners share: Bundler, and how the hooks are loaded."""

import os

from loopwatch.gate.runners.check_run import HOOKS, ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles


def bundled(project: ProjectFiles, command: str) -> str:
    if "Gemfile.lock" in project.names and project.runnable("bundle"):
        return f"bundle exec {command}"
    return command


def load_hooks(request: ReportRequest) -> None:
    if "loopwatch_ruby" in request.env.get("RUBYOPT", ""):
        return
    hook = str(HOOKS / "loopwatch_ruby.rb")
    # RUBYOPT has no quoting. A whole path is still the better way, since a script may replace RUBYLIB.
    if len(hook.split()) > 1:
        request.add("RUBYLIB", str(HOOKS), os.pathsep)
        hook = "loopwatch_ruby"
    request.add("RUBYOPT", f"-r{hook}", " ")
