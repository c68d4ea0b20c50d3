from pathlib import Path

import pytest

from loopwatch.process.sandbox import probe_writes

MAC = Path(__file__).parents[1] / "systems/mac"
NO_BWRAP = "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n"
slow = pytest.mark.slow


def use_tool(project, tool):
    """Leaves the project's runs just this way to confine a lap."""
    if obstacle := probe_writes("landlock" if tool == "Landlock" else "bubblewrap"):
        pytest.skip(obstacle)
    if tool == "Landlock":
        broken = project.write("no-bwrap/bwrap", NO_BWRAP, under=project.root)
        broken.chmod(0o755)
        project.env["PATH"] = f"{broken.parent}:{project.env['PATH']}"
    elif tool == "Seatbelt":
        project.env |= {"LOOPWATCH_SYSTEM": "darwin", "PATH": f"{MAC}:{project.env['PATH']}"}
    return tool


@pytest.fixture(
    params=["bubblewrap", pytest.param("Landlock", marks=slow), pytest.param("Seatbelt", marks=slow)]
)
def tool(request, project):
    return use_tool(project, request.param)


@pytest.fixture
def user(project):
    """The person's home. Like the project, it lies in a temporary folder."""
    return Path(project.env["HOME"])
