"""Maven and Gradle. Both write JUnit files unasked, which `report_files` finds."""

from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, has_any

_CLASSES = ("Test*", "*Test", "*Tests", "*TestCase", "*IT", "*Spec")
_LANGUAGES = ("java", "kt", "groovy", "scala")


class Maven(RunnerKind):
    name = "Maven"
    language = "Java"
    command = r"mvn[wd]?"

    tests = tuple(f"src/test/**/{name}.{ending}" for name in _CLASSES for ending in _LANGUAGES)
    settings = ("junit-platform.properties", "testng.xml")
    build = ("pom.xml", ".mvn/", "mvnw")
    caches = (
        *("surefire-reports/", "failsafe-reports/", "target/classes/", "target/test-classes/"),
        *("target/maven-status/", "target/generated-sources/", "target/generated-test-sources/"),
    )
    reports = ("surefire-reports/", "failsafe-reports/")

    def propose(self, project: ProjectFiles) -> str | None:
        if "pom.xml" not in project.names:
            return None
        return "./mvnw -q test" if project.runnable("./mvnw") else "mvn -q test"


# Gradle writes JUnit files unasked, and `report_files` finds them. It is not narrowed, and not tested.

_BUILDS = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_DEEPEST_MODULE = 3


class Gradle(RunnerKind):
    name = "Gradle"
    language = "Java"
    command = r"gradlew?"

    build = (*_BUILDS, "gradle.properties", "gradlew")
    caches = (".gradle/", "build/test-results/", "build/reports/", "build/classes/", "build/tmp/")
    reports = ("build/test-results/",)

    def propose(self, project: ProjectFiles) -> str | None:
        if not has_any(project, *_BUILDS):
            return None
        return "./gradlew test" if project.runnable("./gradlew") else "gradle test"

    def prepare(self, request: ReportRequest) -> None:
        """Gradle skips a test task whose inputs and outputs are as they were, so its reports must go."""
        if "gradle" not in request.command and not any(map(request.has_file, _BUILDS)):
            return
        for depth in range(_DEEPEST_MODULE + 1):
            reports = request.root.glob("*/" * depth + "build/test-results/*/TEST-*.xml")
            request.stale += [str(report.relative_to(request.root)) for report in reports]
