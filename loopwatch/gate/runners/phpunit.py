"""PHPUnit is told to write JUnit by hooks/phpunit.php, which PHP runs first. It is not narrowed."""

import os

from loopwatch.base.text import decode
from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.runners.check_run import HOOKS, ReportRequest
from loopwatch.gate.runners.formats import junit
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, has_any

_SETTINGS = ("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml")


class PHPUnit(RunnerKind):
    name = "PHPUnit"
    language = "PHP"
    command = r"phpunit|artisan test"

    tests = ("tests/**/*Test.php", "test/**/*Test.php", "Tests/**/*Test.php", "*.phpt")
    settings = _SETTINGS
    watched = ("/phpunit.xml",)
    build = ("composer.json",)
    caches = (".phpunit.result.cache", ".phpunit.cache/")

    def propose(self, project: ProjectFiles) -> str | None:
        if not has_any(project, *_SETTINGS):
            return None
        if project.runnable("phpunit") and not project.runnable("vendor/bin/phpunit"):
            return "phpunit"
        return "vendor/bin/phpunit"

    def prepare(self, request: ReportRequest) -> None:
        folder = request.folder / "php"
        folder.mkdir()
        hook = str(HOOKS / "phpunit.php").replace('"', '\\"')
        (folder / "loopwatch.ini").write_text(f'auto_prepend_file = "{hook}"\n')
        if "PHP_INI_SCAN_DIR" in request.env:
            request.add("PHP_INI_SCAN_DIR", str(folder), os.pathsep)
        else:
            # An empty entry stands for PHP's own folder, which loads its extensions.
            request.env["PHP_INI_SCAN_DIR"] = f"{os.pathsep}{folder}"

    def read(self, request: ReportRequest) -> SuiteReport | None:
        reports = []
        for file in sorted(request.folder.glob("phpunit-*.xml")):
            if text := decode(junit.read_report_file(file)):
                reports.append(junit.parse(text, lambda case: junit.declared_file(case, request.relative)))
            else:
                reports.append(SuiteReport(crash=suite.UNFINISHED))
        return suite.combine(reports)
