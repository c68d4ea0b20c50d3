"""Maven's Surefire and Failsafe write JUnit files unasked, and `written` finds them. It is not narrowed."""

from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind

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
