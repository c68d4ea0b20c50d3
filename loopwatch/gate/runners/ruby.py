"""The Ruby runners: RSpec and minitest."""

import os

from loopwatch.gate.runners.check_run import HOOKS, ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, has_any, text_of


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


# RSpec is heard and narrowed by hooks/loopwatch_rspec.rb.


class RSpec(RunnerKind):
    name = "RSpec"
    language = "Ruby"
    command = r"rspec|rake spec"

    tests = ("*_spec.rb",)
    # Other projects keep their specifications in spec/, so the folder is not taken whole.
    support = ("spec/**/*.rb", "spec/**/fixtures/", "spec/support/", "spec/**/cassettes/")
    settings = (".rspec", ".rspec-local", ".simplecov")
    watched = ("/.rspec", "/.rspec-local")
    caches = ("spec/examples.txt", ".rspec_status")

    def propose(self, project: ProjectFiles) -> str | None:
        if ".rspec" in project.names or ("spec" in project.names and "rspec" in text_of(project, "Gemfile")):
            return bundled(project, "rspec")
        return None

    def prepare(self, request: ReportRequest) -> None:
        load_hooks(request)


# minitest, and Rails' runner on top of it, are heard and narrowed by hooks/loopwatch_minitest.rb.


class Minitest(RunnerKind):
    name = "minitest"
    language = "Ruby"
    command = r"minitest|(rake|rails) test"

    tests = ("*_test.rb", "test/**/test_*.rb")
    not_tests = ("test_helper.rb",)
    build = ("Rakefile", "Gemfile")

    def propose(self, project: ProjectFiles) -> str | None:
        if "test" not in project.names or not has_any(project, "Gemfile", "Rakefile"):
            return None
        if project.runnable("bin/rails"):
            return "bin/rails test"
        if "TestTask" in text_of(project, "Rakefile"):
            return bundled(project, "rake test")
        every_file = 'Dir["test/**/{test_*,*_test}.rb"].each { |file| require "./" + file }'
        return bundled(project, f"ruby -Ilib -Itest -e '{every_file}'")

    def prepare(self, request: ReportRequest) -> None:
        load_hooks(request)
