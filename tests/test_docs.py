"""The manual names everything that a user can type, and its examples and links work."""

import re
from pathlib import Path

import pytest

from loopwatch.cli.app import COMMANDS
from loopwatch.config.declarations import KEYS, SETTINGS
from loopwatch.host.loops import load_loops

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / "docs" / name).read_text()


def test_every_command_is_in_the_manual():
    assert [name for name in COMMANDS if not re.search(rf"`{name}[ `]", text("commands.md"))] == []


def test_every_setting_and_flag_is_in_the_manual():
    manual = text("settings.md") + text("plans.md")
    keys = [key for table in KEYS.values() for key in table]
    flags = [flag for each in SETTINGS if each.flag for flag in each.flag.name.split("/")]
    assert [word for word in keys + flags if not re.search(rf"`\[?{word}\]?`|^{word} =", manual, re.M)] == []


@pytest.mark.parametrize(("page", "loops"), [("settings.md", 1), ("plans.md", 4)])
def test_a_pages_first_settings_load(tmp_path, page, loops):
    (tmp_path / "loopwatch.toml").write_text(re.search(r"```toml\n(.*?)```", text(page), re.S)[1])
    assert len(load_loops(tmp_path, None, {"agent": {"command": "true"}}).members) == loops


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []
