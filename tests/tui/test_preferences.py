"""Themes, keys, and the table that they come from."""

from pathlib import Path

import pytest
from rich.color import ColorSystem
from textual.color import Color

from loopwatch.base.errors import BadInput
from loopwatch.client import preferences
from loopwatch.tui.actions import Actions
from loopwatch.tui.help import markdown_table
from loopwatch.tui.keys import ACTIONS, read_keymap
from loopwatch.tui.panes.graph_pane import edges
from loopwatch.tui.patch_rows import tint_of_256
from loopwatch.tui.viewport import MOVES
from tests.tui.driving import SMALL, UPDATING, screen

SHIPPED = sorted(path.stem for path in preferences.shipped_folder().glob("*.toml"))


def configure(project, name, text):
    return project.write(name, text, under=Path(project.env["LOOPWATCH_CONFIG"]))


def contrast(one, other):
    def luminance(colour):
        parts = [
            ((c + 0.055) / 1.055) ** 2.4 if c > 0.04045 else c / 12.92 for c in Color.parse(colour).normalized
        ]
        return 0.2126 * parts[0] + 0.7152 * parts[1] + 0.0722 * parts[2] + 0.05

    return max(luminance(one), luminance(other)) / min(luminance(one), luminance(other))


@pytest.mark.parametrize("name", SHIPPED)
def test_all_text_of_a_shipped_theme_is_readable(inside_project, name):
    colours = preferences.load_theme(name)
    for meaning in ("foreground", "muted", "primary", "secondary", "accent", "success", "warning", "error"):
        assert contrast(getattr(colours, meaning), colours.background) >= (
            7 if "contrast" in name else 4.5
        ), meaning


async def test_a_theme_is_remembered_edited_live_and_survives_being_broken(inside_project):
    configure(inside_project, "themes/mine.toml", 'background = "#101010"')

    def background():
        return person.app.dashboard.styles.background.hex.lower()

    async with screen(size=SMALL) as person:
        await person.type("Tlight")
        await person.until(lambda: background() == preferences.load_theme("light").background)
        await person.press("escape")
        await person.until(lambda: background() == preferences.default_theme().background)
        await person.type("Tmine\n")
        await person.until(lambda: background() == "#101010")
    async with screen(size=SMALL) as person:
        assert background() == "#101010"
        configure(inside_project, "themes/mine.toml", 'background = "#404040"')
        await person.until(lambda: background() == "#404040")
        configure(inside_project, "themes/mine.toml", 'backgrund = "#404040"')
        await person.is_told('Did you mean "background"?')
        await person.until(lambda: background() == preferences.default_theme().background)


async def test_a_rebound_key_works_and_is_the_one_shown(inside_project):
    configure(inside_project, "keys.toml", 'help = ["T", "f1"]')
    async with screen(size=SMALL) as person:
        await person.sees("T help")
        await person.press("question_mark")
        assert person.app.screen is person.app.dashboard
        await person.press("T")
        await person.sees("─ Keys ─")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('aprove = "A"', 'Did you mean "approve"'),
        ('approve = "banana"', '"banana" is not a key'),
        ("approve = 3", "needs a key"),
        ("approve", "is not valid TOML"),
    ],
)
def test_a_mistake_in_the_keys_is_named(inside_project, text, message):
    configure(inside_project, "keys.toml", text)
    with pytest.raises(BadInput, match=message):
        read_keymap()


def test_every_action_has_a_method_and_every_method_an_action():
    assert {name[3:] for name in dir(Actions) if name.startswith("do_")} == ACTIONS.keys() - set(MOVES)


def test_the_manuals_table_of_keys_is_current():
    page = Path(__file__).parents[2] / "docs" / "screen.md"
    before, _, rest = page.read_text().partition("| | Keys |")
    current = before + markdown_table() + "".join(rest.partition("\n\n")[1:])
    if UPDATING:
        page.write_text(current)
    assert page.read_text() == current, "Run this test with LOOPWATCH_UPDATE_SNAPSHOTS=1."


def test_a_graphs_lines_join_only_where_there_is_an_edge():
    after = {"a": (), "b": ("a",), "c": ("a",), "d": ("b", "c"), "alone": ()}
    assert edges(list(after), after) == ["", "├─▸", "╰──│─▸", "   ╰──┴─▸", ""]


@pytest.mark.parametrize("background", ["#1a1b26", "#ffffff"])
@pytest.mark.parametrize("strong", [False, True])
def test_a_diff_is_green_and_red_in_256_colours(background, strong):
    def shown(hue):
        tint = tint_of_256(Color.parse(background), Color.parse(hue), strong=strong)
        return tint.rich_color.downgrade(ColorSystem.EIGHT_BIT).get_truecolor()

    added, removed = shown("#9ece6a"), shown("#f7768e")
    assert added.green > max(added.red, added.blue)
    assert removed.red > max(removed.green, removed.blue)
