"""`hook --install` and `--remove` change their own part of the Claude settings, and nothing else."""

import json
import subprocess

import pytest

from loopwatch.base.errors import BadInput
from loopwatch.hook import install
from loopwatch.hook.claude_settings import with_hook, without_hook

COMMAND = "'/opt/my tools/loopwatch' hook"
THEIRS = {
    "permissions": {"allow": ["Bash(echo café)"]},
    "hooks": {
        "Stop": [{"hooks": [{"type": "command", "command": "make lint && loopwatch hook"}]}],
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "prompt", "prompt": "Is it safe?"}]}],
    },
}


def commands(text, event):
    return [hook["command"] for group in json.loads(text)["hooks"][event] for hook in group["hooks"]]


@pytest.mark.parametrize(
    "text",
    [
        None,
        json.dumps(THEIRS, indent=2, ensure_ascii=False) + "\n",
        json.dumps(THEIRS, indent="\t"),
        json.dumps({"model": "opus"}, indent=4).replace("\n", "\r\n"),
    ],
)
def test_removing_gives_back_the_very_text_that_was_there(text):
    installed = with_hook(text, COMMAND)
    assert commands(installed, "Stop")[-1] == commands(installed, "UserPromptSubmit")[-1] == COMMAND
    assert with_hook(installed, COMMAND) == installed
    assert without_hook(installed) == without_hook(text) == text


def test_a_hook_that_is_there_gets_the_new_path_and_keeps_its_timeout_and_neighbours():
    hooks = [{"command": "say done"}, {"command": "/old/python -P -m loopwatch hook", "timeout": 7}]
    installed = with_hook(json.dumps({"hooks": {"Stop": [{"hooks": hooks}]}}), COMMAND)
    assert json.loads(installed)["hooks"]["Stop"] == [
        {"hooks": [hooks[0], {"command": COMMAND, "timeout": 7}]}
    ]
    assert json.loads(without_hook(installed)) == {"hooks": {"Stop": [{"hooks": [hooks[0]]}]}}


@pytest.mark.parametrize(
    "text", ["{ // mine\n}", "[]", '{"hooks": []}', '{"hooks": {"Stop": [1]}}', '{"env": {}, "env": {}}']
)
def test_a_file_that_could_not_be_written_back_whole_is_refused(text):
    with pytest.raises(BadInput, match="Nothing was changed"):
        with_hook(text, COMMAND)


def test_a_linked_file_stays_a_link_with_its_mode_and_a_change_since_the_preview_is_kept(inside_project):
    project = inside_project
    target = project.write("settings.json", '{"env": {"MY_TOKEN": "a8Zk31qPw0x9"}}', under=project.outside)
    target.chmod(0o640)
    (project.tree / ".claude").mkdir()
    (project.tree / ".claude/settings.local.json").symlink_to(target)

    change = install.preview(project.tree, install=True)
    assert "a8Zk31qPw0x9" not in "".join(change.diff)
    assert "There is no loopwatch.toml" in change.notes[0]
    install.make_change(project.tree, change.digest, install=True)
    assert (list(json.loads(target.read_text())), target.stat().st_mode & 0o777) == (["env", "hooks"], 0o640)

    with pytest.raises(BadInput, match="has changed since"):
        install.make_change(project.tree, change.digest, install=False)


@pytest.mark.slow
def test_the_change_is_shown_and_the_installed_command_runs_with_no_path(project):
    shown = project.loopwatch("hook", "--install", expect=0).stdout
    assert '+    "Stop": [' in shown
    [command] = commands(project.read(".claude/settings.local.json"), "Stop")
    event = '{"hook_event_name": "Notification"}'
    ran = subprocess.run(command, shell=True, env={}, input=event, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")

    assert '-    "Stop": [' in project.loopwatch("hook", "--remove", expect=0).stdout
    assert list(project.tree.iterdir()) == []
