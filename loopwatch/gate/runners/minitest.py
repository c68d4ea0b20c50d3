"""minitest, and Rails' runner on top of it, are heard and narrowed by hooks/loopwatch_minitest.rb."""

from loopwatch.gate.runners import ruby_projects
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, has_any, text_of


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
            return ruby_projects.bundled(project, "rake test")
        every_file = 'Dir["test/**/{test_*,*_test}.rb"].each { |file| require "./" + file }'
        return ruby_projects.bundled(project, f"ruby -Ilib -Itest -e '{every_file}'")

    def prepare(self, request: ReportRequest) -> None:
        ruby_projects.load_hooks(request)
