"""Lays a stack out as a real repository, with its programs at hand and nothing that needs a network."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.gate.bench import node_modules, write
from tests.support.project import Project

OFFLINE = {
    "DO_NOT_TRACK": "1",
    "npm_config_update_notifier": "false",
    "npm_config_offline": "true",
    "TURBO_TELEMETRY_DISABLED": "1",
    "TURBO_NO_UPDATE_NOTIFIER": "1",
    "CARGO_NET_OFFLINE": "true",
    "RUSTUP_AUTO_INSTALL": "0",
    "GOPROXY": "off",
    "PIP_NO_INDEX": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
    "DOTNET_NOLOGO": "1",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
}
DEBIANS_MAVEN_REPOSITORY = "/usr/share/maven-repo"


def prefix(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set; .ci/run shows what it should hold")
    return Path(os.environ[variable])


def put_first_on_path(project, *folders):
    project.env["PATH"] = os.pathsep.join([*map(str, folders), project.env["PATH"]])


def python_kit(project, shared):
    put_first_on_path(project, prefix("LOOPWATCH_TEST_PYTHON") / "bin")
    project.env["PIP_FIND_LINKS"] = str(prefix("LOOPWATCH_TEST_PYTHON") / "wheels")
    project.env["VIRTUALENV_OVERRIDE_APP_DATA"] = str(shared / "virtualenv")


def conda_kit(project, shared):
    conda = prefix("LOOPWATCH_TEST_CONDA")
    put_first_on_path(project, conda / "lib/dotnet", conda / "bin")
    project.env["DOTNET_ROOT"] = str(conda / "lib/dotnet")


def js_kit(project, shared):
    """The project gets a node_modules of its own, in which the runners can keep their caches."""
    put_first_on_path(project, node_modules() / ".bin")
    own = project.tree / "node_modules"
    if not own.exists():
        own.mkdir()
        for name in (".bin", "@playwright", "jest", "mocha", "turbo", "typescript", "vitest"):
            (own / name).symlink_to(node_modules() / name)


def maven_kit(project, shared):
    if not os.path.isdir(DEBIANS_MAVEN_REPOSITORY):
        pytest.skip("Debian's Maven plugins are not installed")
    repository = shared / "maven-repository"
    if not repository.exists():
        # Links to packages that are not installed lead nowhere, and cp complains of those.
        subprocess.run(["cp", "-rL", DEBIANS_MAVEN_REPOSITORY, repository], capture_output=True)
    settings = f"<settings><offline>true</offline><localRepository>{repository}</localRepository></settings>"
    write(Path(project.env["HOME"]), {".m2/settings.xml": settings})
    project.env["MAVEN_OPTS"] = f"-Duser.home={project.env['HOME']}"
    # These shorten the start of each JVM, also of the one in which the tests run.
    project.env["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


KITS = {"python kit": python_kit, "conda kit": conda_kit, "js kit": js_kit, "maven kit": maven_kit}


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("stacks")


@pytest.fixture
def lay_out(shared, safe_path):
    """A stack is set up once, and then copied back to the same path, which its build files may hold."""
    projects = []

    def project_on(stack):
        root, saved = shared / stack.name, shared / f"{stack.name}.start"
        shutil.rmtree(root, ignore_errors=True)
        project = Project(root, safe_path)
        projects.append(project)
        project.env |= OFFLINE | {
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "GOCACHE": str(shared / "go-cache"),
        }
        if saved.exists():
            subprocess.run(["cp", "-a", f"{saved}/.", project.tree], check=True)
        for need in stack.needs:
            if need in KITS:
                KITS[need](project, shared)
            elif not shutil.which(need, path=project.env["PATH"]):
                pytest.skip(f"{need} is not installed")
        if not saved.exists():
            write(project.tree, stack.files)
            subprocess.run(stack.set_up, shell=True, cwd=project.tree, env=project.env, check=True)
            project.commit()
            subprocess.run(["cp", "-a", project.tree, saved], check=True)
        return project

    yield project_on
    for project in projects:
        project.close()
