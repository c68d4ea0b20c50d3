import json
import os
import shutil
from types import SimpleNamespace

import pytest

from loopwatch.host.doctor import examine

MAX = {"loggedIn": True, "authMethod": "claude.ai", "subscriptionType": "max"}
CONSOLE = {"loggedIn": True, "authMethod": "api_key", "apiKeySource": "/login managed key"}


def install(project, name, script):
    project.write(f"bin/{name}", f"#!/bin/sh\n{script}\n", under=project.outside).chmod(0o755)
    project.env["PATH"] = f"{project.outside / 'bin'}:{project.env['PATH']}"


def install_claude(project, status):
    """It answers as Claude Code 2.1 does, and does a lap's work otherwise."""
    answers = f"--version) echo '2.1.358 (Claude Code)';; auth) echo '{status}';;"
    install(project, "claude", f"case $1 in {answers} *) cat >/dev/null; touch made;; esac")
    project.write(".claude.json", '{"oauthAccount": {}}', under=project.root / "user")


def doctor(project, *flags, expect):
    answer = json.loads(project.loopwatch("doctor", "--json", *flags, expect=expect).stdout)
    assert answer["ok"] == (expect == 0)
    assert all(check["fix"] for check in answer["checks"] if check["status"] != "ok")
    return {check["name"]: check for check in answer["checks"]}


@pytest.mark.portable
def test_it_names_the_agents_version_and_login_and_changes_nothing(project):
    project.commit()
    install_claude(project, json.dumps(MAX))
    checks = doctor(project, expect=0)

    assert list(checks) == ["git", "repository", "claude", "sandbox", "overlay", "disk"]
    assert "2.1.358" in checks["claude"]["detail"] and "On a subscription" in checks["claude"]["detail"]
    assert not project.home.exists() and project.git("status", "--short") == ""


def test_each_miss_comes_with_its_fix(project):
    install(project, "git", "echo git version 2.25.1; exit 128")
    install(project, "bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
    install(project, "codex", "[ $1 = --version ] && echo codex-cli 0.177.3")
    project.write("loopwatch.toml", 'agent = "codex"')
    printed = project.loopwatch("doctor", expect=1).stdout

    for words in ("2.25.1 is too old", "not logged in", "danger-full-access", "problems to mend"):
        assert words in printed


def test_a_full_disk_and_a_broken_settings_file_are_problems(inside_project, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=5_000_000))
    inside_project.write("loopwatch.toml", "budjet = 1")
    problems = {check.name: check for check in examine(send_alert=False) if check.status == "problem"}

    assert "loopwatch clean" in problems["disk"].fix and "budjet" in problems["settings"].detail


def test_a_repository_of_another_user_is_a_problem(inside_project):
    if os.getuid() != 0:
        pytest.skip("only root can give a folder away")
    inside_project.commit()
    os.chown(inside_project.tree, 54321, -1)
    [found] = [check for check in examine(send_alert=False) if check.name == "repository"]

    assert found.status == "problem" and "54321" in found.detail and "safe.directory" in found.fix


def test_a_test_alert_reaches_each_notifier_even_in_quiet_hours(project):
    notify = """command = ['cat > "$OUT/alert"', "exit 3"]\nquiet = "00:00-23:59" """
    project.write("loopwatch.toml", f"[notify]\n{notify}")
    project.loopwatch("doctor", expect=0)
    assert not (project.outside / "alert").exists()

    printed = project.loopwatch("doctor", "--notify", expect=1).stdout
    assert "Sent to command 1" in printed and "Not sent to command 2: exit 3" in printed
    assert json.loads((project.outside / "alert").read_text())["event"] == "test"


def test_a_macs_notification_is_not_called_sent(project):
    project.env["LOOPWATCH_SYSTEM"] = "darwin"
    install(project, "osascript", "exit 0")
    alert = doctor(project, "--notify", expect=0)["alert"]

    assert alert["status"] == "warning" and "Script Editor" in alert["fix"]


@pytest.mark.parametrize(
    ("status", "ceiling"),
    [
        (json.dumps(MAX), None),
        (json.dumps(CONSOLE), 25),
        (json.dumps(MAX | {"subscriptionType": "enterprise"}), 25),
        (json.dumps(MAX | {"apiProvider": "bedrock"}), 25),
        (json.dumps({"loggedIn": True, "authMethod": "oauth_token"}), 25),
        (json.dumps(MAX | {"apiKeySource": "apiKeyHelper"}), 25),
        (json.dumps(MAX | {"subscriptionType": None}), 25),
        ("error: unknown option --json", 25),
    ],
)
@pytest.mark.parametrize("system", ["linux", "darwin"])
def test_only_the_clis_own_word_lifts_the_cost_ceiling(inside_project, monkeypatch, system, status, ceiling):
    from loopwatch.host.loops import load_loops

    install_claude(inside_project, status)
    monkeypatch.setenv("PATH", inside_project.env["PATH"])
    monkeypatch.setenv("LOOPWATCH_SYSTEM", system)
    flags = {"goal": "Make it", "agent": {"name": "claude"}, "gate": {"done": "false"}}

    budget = load_loops(inside_project.tree, None, flags).members[0].settings.budget

    assert (budget.cost, budget.billed_only, budget.flat_rate) == (25, True, ceiling is None)
