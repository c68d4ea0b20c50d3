"""`dotnet test` is heard by a TRX file if it writes one, or by its summary line. It is not tested."""

from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind

_PROJECTS = (".sln", ".slnx", ".csproj", ".fsproj")


class Dotnet(RunnerKind):
    name = "dotnet test"
    language = ".NET"
    command = r"dotnet test"

    tests = ("*Tests.cs", "*Tests.fs", "*Tests/**/*Test*.cs", "*.Test/**/*Test*.cs")
    support = ("*.Tests/", "*.Test/", "*.UnitTests/", "*.IntegrationTests/")
    settings = ("*.runsettings", "xunit.runner.json")
    build = (*(f"*{ending}" for ending in _PROJECTS), "Directory.Build.*", "global.json")
    caches = (
        *("TestResults/**/*.trx", "bin/Debug/", "bin/Release/", "obj/Debug/", "obj/Release/"),
        *("obj/project.*", "obj/*.nuget.*"),
    )

    def propose(self, project: ProjectFiles) -> str | None:
        for folder in sorted(name for name in project.names if name.endswith(("Tests", ".Test"))):
            text = project.read(f"{folder}/{folder}.csproj")
            if text is None:
                continue
            # A program with no test framework is run, since `dotnet test` would find nothing in it and pass.
            if "<OutputType>Exe" in text and "PackageReference" not in text:
                return f"dotnet run --project {folder}"
            if not any(name.endswith(_PROJECTS) for name in project.names):
                return f"dotnet test {folder} --logger trx"
        return "dotnet test --logger trx" if any(name.endswith(_PROJECTS) for name in project.names) else None
