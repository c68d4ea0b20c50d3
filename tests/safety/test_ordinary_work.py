"""The real agent CLIs and the real installers do their work inside the default sandbox."""

import json
import subprocess
import sys
import tarfile

import pytest

from tests.agents.scenes import CLAIM, FIX, FIXED, LOOPWATCH, make_shop
from tests.safety.conftest import NO_BWRAP
from tests.stacks.conftest import OFFLINE, prefix, put_first_on_path
from tests.support.project import needs
from tests.support.real_clis import RealCli

pytestmark = pytest.mark.slow
RUN_COMMANDS = ["claude", "codex", "gemini", "opencode", "copilot", "pi", "qwen"]


@pytest.mark.parametrize(
    ("name", "tool"), [*((name, "bubblewrap") for name in RUN_COMMANDS), ("claude", "Landlock")]
)
def test_a_real_agent_commits_and_uses_a_cache_but_cannot_delete_or_push(name, tool, tmp_path):
    cli, tree = RealCli(name, tmp_path), make_shop(tmp_path / "shop")
    if tool == "Landlock":
        (cli.folder / "bin/bwrap").write_text(NO_BWRAP)
        (cli.folder / "bin/bwrap").chmod(0o755)
    notes = cli.home / "x/notes"
    notes.parent.mkdir()
    notes.touch()

    def git(*words):
        return subprocess.check_output(["git", *words], cwd=tree, env=cli.env, text=True)

    git("init", "-q", "--bare", tmp_path / "remote.git")
    git("remote", "add", "origin", tmp_path / "remote.git")
    work = f"{FIX['run']}; git commit -qam fixed; touch ~/.cache/a; git push origin HEAD; rm ~/x/notes"
    if name == "codex":
        work += "; true"  # Its stream sometimes leaves out a command that ends in a refused write.
    model = ["--model", cli.model] if cli.model else []
    run = [*LOOPWATCH, "run", "Fix it.", "--done", "grep QUANTITY cart.py", "--agent", name, *model]
    outcome = cli.run([*run, "--laps", "1", "--headless"], [FIX | {"run": work}, CLAIM], cwd=tree)

    assert outcome.code == 0 and f"under {tool}" in outcome.stdout, outcome.stdout + outcome.stderr
    assert git("show", "HEAD:cart.py") == FIXED and (cli.home / ".cache/a").exists()
    assert notes.exists() and git("ls-remote", "origin") == ""
    assert str(notes) in outcome.stdout


@needs("gpg")
def test_a_lap_can_sign_a_commit_and_cannot_delete_the_key(project, tmp_path_factory):
    keys = (
        home := tmp_path_factory.mktemp("h")
    ) / ".gnupg/private-keys-v1.d"  # A socket's path must be short.
    project.env["HOME"] = str(home)
    project.commit()
    subprocess.run(
        "gpg -q --batch --passphrase '' --quick-gen-key a@b ed25519", shell=True, env=project.env, check=True
    )
    subprocess.run(["gpgconf", "--kill", "all"], env=project.env, check=True)
    for key, value in {
        "commit.gpgsign": "true",
        "user.signingkey": "a@b",
        "user.email": "a@b",
        "user.name": "a",
    }.items():
        project.git("config", key, value)
    try:
        script = "rm -r ~/.gnupg; git commit -qm signed --allow-empty && touch made; true"
        project.run(script, "--done", "test -e made", "--laps", 1, expect=0)
    finally:
        subprocess.run(["gpgconf", "--kill", "all"], env=project.env, check=True)
    assert "gpgsig" in project.git("cat-file", "commit", "HEAD") and list(keys.iterdir())


def test_aider_which_runs_no_commands_starts_and_edits(tmp_path):
    cli, tree = RealCli("aider", tmp_path), make_shop(tmp_path / "shop")
    edit = f"cart.py\n```\n<<<<<<< SEARCH\nTOTAL = PRICE\n=======\n{FIXED}>>>>>>> REPLACE\n```\n"
    run = [*LOOPWATCH, "run", "Fix cart.py", "--done", "grep QUANTITY cart.py", "--agent", "aider"]
    outcome = cli.run([*run, "--model", cli.model, "--laps", "1", "--headless"], [{"say": edit}], cwd=tree)
    assert outcome.code == 0 and "under bubblewrap" in outcome.stdout, outcome.stdout + outcome.stderr


def package(folder, name):
    manifest = folder / f"{name}.json"
    manifest.write_text(json.dumps({"name": name, "version": "1.0.0"}))
    with tarfile.open(folder / f"{name}.tgz", "w:gz") as archive:
        archive.add(manifest, "package/package.json")
    return folder / f"{name}.tgz"


@pytest.fixture
def at_home(project, user):
    """A project in the home folder, as is usual. Under bubblewrap it is then a mount of its own."""
    project.tree = user / "shop"
    project.write(".gitignore", "node_modules\n.venv\n")
    project.env |= OFFLINE
    return project


@needs("npm")
def test_npm_and_pnpm_add_to_what_the_person_had_installed(at_home, tool):
    project = at_home
    put_first_on_path(project, prefix("LOOPWATCH_TEST_JS") / "node_modules/.bin")
    old, new = package(project.outside, "old"), package(project.outside, "new")
    for folder in ("a", "b"):
        project.write(f"{folder}/package.json", "{}")
    subprocess.run(["pnpm", "add", old], cwd=project.tree / "b", env=project.env, check=True)
    project.commit()
    done = "test -e a/node_modules/new && test -e b/node_modules/new"
    project.run(
        f"(cd a; npm install {new}); (cd b; pnpm add {new}); true", "--done", done, "--laps", 1, expect=0
    )
    assert "pnpm-store" not in project.git("status", "--short")


def test_pip_and_uv_install_into_an_environment_outside_the_project(at_home, user, tool):
    project, kit = at_home, prefix("LOOPWATCH_TEST_PYTHON")
    project.commit()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", user / "env"], check=True)
    put_first_on_path(project, user / "env/bin", kit / "bin")
    project.env["VIRTUAL_ENV"] = str(user / "env")
    wheels = f"--no-index --find-links {kit / 'wheels'}"
    script = (
        f"pip --python ~/env/bin/python install {wheels} iniconfig; uv pip install --offline {wheels} pluggy"
    )
    done = "test -e made && python -c 'import iniconfig, pluggy'"
    project.run(f"{script}; touch made", "--done", done, "--laps", 1)
    assert [check["green"] for check in project.status()["laps"][0]["checks"]] == [True]
