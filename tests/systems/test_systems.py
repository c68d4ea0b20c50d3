"""What has gone wrong on one system or another. Each test holds on all of them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from loopwatch.base.errors import BadInput
from loopwatch.core.model.settings import Agent, Budget, Check, GateSettings, Settings
from loopwatch.gate import protection
from loopwatch.process import sandbox
from loopwatch.process.sandbox import Confinement, confine
from tests.support.project import LOOPWATCH, PYTEST, is_alive, needs, wait_until
from tests.support.real_clis import RealCli

STAND_INS = Path(__file__).with_name("mac")


def as_mac(project):
    project.env |= {"LOOPWATCH_SYSTEM": "darwin", "PATH": f"{STAND_INS}:{project.env['PATH']}"}


@pytest.mark.slow
@pytest.mark.portable
@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_a_pytest_oracle_passes_unquoted_from_a_home_with_a_space(project, flags):
    project.env["LOOPWATCH_HOME"] = str(project.root / "Application Support")
    project.home = project.root / "Application Support"
    project.write("m.py", "ANSWER = 1\n")
    project.commit()
    project.write(
        "oracle/test_it.py", "import m\ndef test_it(): assert m.ANSWER == 42\n", under=project.outside
    )
    oracle = ("--oracle", f"{PYTEST} $ORACLE", "--oracle-dir", project.outside / "oracle")
    project.run("echo 'ANSWER = 42' > m.py; claim", "--check", "true", *oracle, *flags, expect=0)

    assert project.status()["confirmed_by"] == ["oracle"]


@pytest.mark.slow
def test_a_macs_home_has_no_space(project):
    del project.env["LOOPWATCH_HOME"]
    project.env["LOOPWATCH_SYSTEM"] = "darwin"
    project.home = Path(project.env["HOME"], ".local/state/loopwatch")
    project.run("touch more", "--done", "test -e more", expect=0)
    assert len(os.listdir(project.home / "runs")) == 1


@needs("setsid")
@pytest.mark.slow
def test_on_a_mac_an_orphan_with_a_hidden_environment_is_ended_and_a_persons_is_not(project):
    as_mac(project)
    orphan = """(setsid nohup bash -c 'echo $$ > "$OUT/orphan"; sleep 600; :' >/dev/null 2>&1 &)"""
    project.start(f"{orphan}; await go; touch made", "--done", "test -e made")
    project.reached("go")
    pid = int(
        wait_until(lambda: (project.outside / "orphan").exists() and (project.outside / "orphan").read_text())
    )
    with subprocess.Popen(["sleep", "600"], cwd=project.tree, start_new_session=True) as persons:
        project.release("go")
        try:
            project.wait_for("done")
            assert not is_alive(pid) and persons.poll() is None
        finally:
            persons.kill()


def test_a_macs_sandbox_keeps_loopback_ps_and_the_way_to_the_tree(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_SYSTEM", "darwin")
    tree = tmp_path / "home/worktrees/one"
    tree.mkdir(parents=True)
    argv = confine(["true"], Confinement(tree, (tmp_path / "home",), strict=True, network=False))
    profile = argv[-2]
    names = {path: name for name, _, path in (word.partition("=") for word in argv[2:-3:2])}

    assert profile.index("(deny network*)") < profile.index('(remote ip "localhost:*")')
    assert '(literal "/bin/ps") (with no-sandbox)' in profile
    assert f'(allow file-read-data (literal (param "{names[str(tree.parent)]}")))' in profile


def test_on_a_mac_a_check_with_its_own_sandbox_gets_none_around_it(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_SYSTEM", "darwin")
    monkeypatch.setattr(protection, "probe", lambda **kind: None)
    monkeypatch.setattr(protection, "probe_tree", lambda tree: None)

    def chosen(command, mode="auto"):
        gate = GateSettings(done=Check("done", command), protect=("Tests/",))
        settings = Settings("a", "b", Agent(command="c"), gate, Budget(), sandbox=mode)
        return protection.choose_protection(settings, tmp_path, own_sandbox=False)

    assert chosen("swift test").level == "none" and "--disable-sandbox" in chosen("swift test").detail
    assert chosen("swift test --disable-sandbox").level == chosen("make test").level == "sandboxed"
    with pytest.raises(BadInput, match="cannot put one inside another"):
        chosen("xcodebuild test", "strict")


@pytest.mark.slow
@pytest.mark.portable
def test_the_sandbox_holds_or_the_start_says_that_there_is_none(project):
    project.write("locked/rule", "first")
    project.commit()
    script = "echo second > locked/rule; touch made; claim"
    printed = project.run(script, "--done", "test -e made", "--protect", "locked/", "--laps", "1").stdout

    if sandbox.probe() is None:
        assert project.status()["status"] == "done" and project.read("locked/rule") == "first"
    else:
        assert project.status()["reason"] == "tampered" and "detected, not prevented" in printed


@pytest.mark.slow
@needs("bwrap")
def test_the_real_codex_is_refused_where_it_could_run_no_command(tmp_path):
    codex, tree = RealCli("codex", tmp_path), tmp_path / "tree"
    tree.mkdir()
    no_namespaces = [shutil.which("bwrap"), "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"]
    start = [*LOOPWATCH, "run", "Make it", "--agent", "codex", "--done", "test -e made"]
    outcome = codex.run([*no_namespaces, *start], [{"say": "Hello"}], cwd=tree)

    assert (outcome.code, outcome.requests) == (64, [])
    assert "user namespaces" in outcome.stderr and "danger-full-access" in outcome.stderr


@pytest.mark.slow
def test_the_real_claude_says_which_login_pays_by_use(tmp_path):
    claude = RealCli("claude", tmp_path)
    del claude.env["ANTHROPIC_API_KEY"]

    def said():
        printed = claude.run([*LOOPWATCH, "doctor"], [{"say": "Hello"}], cwd=claude.home).stdout
        return next(line for line in printed.splitlines() if " claude " in line)

    assert "not logged in" in said()
    account = {"oauthAccount": {"emailAddress": "me@example.com"}}
    (claude.home / ".claude.json").write_text(json.dumps(account | {"primaryApiKey": "sk-ant-dummy"}))
    assert "Paid by use" in said()
    login = {
        "accessToken": "dummy",
        "expiresAt": 9e12,
        "scopes": ["user:inference"],
        "subscriptionType": "max",
    }
    (claude.home / ".claude").mkdir(exist_ok=True)
    (claude.home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
    (claude.home / ".claude.json").write_text(json.dumps(account))
    assert "On a subscription" in said()


@pytest.mark.slow
def test_a_check_that_fails_across_a_suspend_is_not_red(project):
    # It outlasts its timeout, and fails as one that lost its connection would.
    check = project.agent("[ $CALL != 2 ] || { await asleep; exit 1; }; test -e made.py", name="check")
    project.write("loopwatch.toml", f'[gate.done]\nrun = "{check}"\ntimeout = "6s"')
    project.start("touch made.py", "--laps", "1")
    project.reached("asleep")
    supervisor = psutil.Process(project.status()["pid"])
    supervisor.suspend()
    subprocess.run(["sleep", "7"])  # The length of the suspend is the point.
    supervisor.resume()
    project.release("asleep")

    assert [lap["verdict"] for lap in project.wait_for("done")["laps"]] == ["verified"]
