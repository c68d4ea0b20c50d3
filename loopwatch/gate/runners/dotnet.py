"""`dotnet test` is heard by a TRX file if it writes one, or by its summary line. It is not tested."""

import re

from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, text_of

_PROJECTS = (".sln", ".slnx", ".csproj", ".fsproj")
_NEW_PLATFORM = re.compile(r'"runner"\s*:\s*"Microsoft\.Testing\.Platform"', re.I)
_TRX_EXTENSION = re.compile(r'Extensions\.TrxReport|"MSTest\.Sdk|Include="(?:MSTest|TUnit)"', re.I)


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
                return _command(project, folder)
        return _command(project, "") if any(name.endswith(_PROJECTS) for name in project.names) else None


def _command(project: ProjectFiles, folder: str) -> str:
    if not _NEW_PLATFORM.search(text_of(project, "global.json")):
        return " ".join(filter(None, ("dotnet test", folder, "--logger trx")))
    command = f"dotnet test --project {folder}" if folder else "dotnet test"
    # There, a report is an extension's option, and a project without that extension refuses it.
    own = [f"{name}/{name}.csproj" for name in project.names if name.endswith(("Tests", ".Test"))]
    top = [name for name in project.names if name.endswith(("proj", ".props"))]
    has_report = _TRX_EXTENSION.search(text_of(project, "global.json", *own, *top))
    return f"{command} --report-trx" if has_report else command
