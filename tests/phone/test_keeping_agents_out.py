"""With a phone set up, a lap cannot read the topic, or else the start says that it could."""

import subprocess
from pathlib import Path

import pytest

from loopwatch.config.user_settings import REHEARSAL_VARIABLE, load_user_settings
from loopwatch.gate import protection
from loopwatch.host.loops import load_loops
from loopwatch.host.start import inspect
from loopwatch.process.sandbox import confine, probe
from loopwatch.store.folder import RunFolder

PHONE = '[phone]\nurl = "http://127.0.0.1:1/secret-topic"\n'


@pytest.fixture
def config(inside_project):
    return inside_project.write("config.toml", PHONE, under=Path(inside_project.env["LOOPWATCH_CONFIG"]))


def start_with(project, **flags):
    flags = {"goal": "Work", "agent": {"command": "true"}, "gate": {"checks": ["true"]}} | flags
    settings = load_loops(project.tree, None, flags).members[0].settings
    return settings, inspect(settings, project.tree)


@pytest.mark.skipif(probe() is not None, reason="there is no sandbox here")
def test_a_lap_can_read_neither_the_file_nor_its_backup_nor_where_it_links_to(project, config):
    real = project.write("dotfiles/loopwatch.toml", PHONE, under=project.outside)
    backup = config.rename(config.with_name("config.toml~"))
    config.symlink_to(real)
    plain = project.write("plain", "in view\n", under=project.outside)
    settings, found = start_with(project)
    folder = RunFolder(project.home / "runs" / "a1")
    bounds = protection.confinement(settings, project.tree, folder, found.protection, project.env)
    argv = confine(["cat", *map(str, (config, backup, real, plain))], bounds)
    assert subprocess.run(argv, capture_output=True, text=True).stdout == "in view\n"
    assert not any("phone" in warning for warning in found.warnings)


@pytest.mark.parametrize("sandbox", ["off", "auto"])
def test_with_no_sandbox_the_start_says_what_that_means(project, config, monkeypatch, sandbox):
    monkeypatch.setattr(protection, "probe", lambda **_: "bubblewrap is not installed")
    _, found = start_with(project, sandbox=sandbox)
    assert not found.protection.hides
    assert any("press the buttons" in warning for warning in found.warnings)


def test_a_demo_has_no_phone(config, monkeypatch):
    from loopwatch.cli.demo import own_home

    monkeypatch.setenv(REHEARSAL_VARIABLE, "")  # So that it is put back afterwards.
    assert load_user_settings().phone
    with own_home():
        assert load_user_settings().phone is None
