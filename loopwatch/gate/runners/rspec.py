"""RSpec is heard and narrowed by hooks/loopwatch_rspec.rb."""

from loopwatch.gate.runners import ruby_projects
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, text_of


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
            return ruby_projects.bundled(project, "rspec")
        return None

    def prepare(self, request: ReportRequest) -> None:
        ruby_projects.load_hooks(request)
