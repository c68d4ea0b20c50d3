"""Puts a theme's colours on Textual's variables, our named styles, and the colours that agents print."""

from typing import Any

from rich.terminal_theme import TerminalTheme
from rich.theme import Theme as RichTheme
from textual.app import App
from textual.color import Color
from textual.theme import Theme

from loopwatch.client.preferences import Colours

_MEANINGS = ("muted", "border", "primary", "secondary", "accent", "success", "warning", "error")


def wear(app: App[Any], colours: Colours) -> None:
    # Textual redraws only when the name changes, and an edited file keeps its name.
    theme = _textual_theme(f"theme{abs(hash(colours))}", colours)
    app.register_theme(theme)
    app.console.push_theme(RichTheme(_styles(colours, no_colour=app.no_color)))
    app.set_reactive(App.ansi_theme_dark if colours.dark else App.ansi_theme_light, _terminal(colours))
    app.theme = theme.name


def _textual_theme(name: str, colours: Colours) -> Theme:
    return Theme(
        name,
        primary=colours.primary,
        secondary=colours.secondary,
        accent=colours.accent,
        success=colours.success,
        warning=colours.warning,
        error=colours.error,
        foreground=colours.foreground,
        background=colours.background,
        surface=colours.surface,
        panel=colours.panel,
        dark=colours.dark,
        variables={
            "text": colours.foreground,
            "text-muted": colours.muted,
            "border": colours.primary,
            "border-blurred": colours.border,
            "footer-background": colours.surface,
            "footer-key-foreground": colours.primary,
            "footer-description-foreground": colours.muted,
            "block-cursor-background": colours.primary,
            "block-cursor-foreground": colours.background,
            "scrollbar": colours.border,
            "scrollbar-background": colours.background,
        },
    )


def _styles(colours: Colours, *, no_colour: bool) -> dict[str, str]:
    styles = {meaning: getattr(colours, meaning) for meaning in _MEANINGS}
    styles |= {f"strong.{meaning}": f"bold {colour}" for meaning, colour in styles.items()}
    styles |= {
        "key": f"bold {colours.primary}",
        "chosen": f"on {colours.panel}",
        "brand": f"bold {colours.background} on {colours.primary}",
        "tab": f"bold {colours.foreground} on {colours.panel}",
        "alarm": f"bold {colours.background} on {colours.error}",
        "keycap": f"bold {colours.primary} on {colours.panel}",
    }
    if no_colour:
        styles |= dict.fromkeys(("brand", "tab", "alarm", "keycap"), "bold reverse") | {"chosen": "bold"}
    return styles


def _terminal(colours: Colours) -> TerminalTheme:
    """Black and white both stay readable, since a tool that prints them cannot know the background."""
    hues = (
        colours.error,
        colours.success,
        colours.warning,
        colours.primary,
        colours.accent,
        colours.secondary,
    )
    eight = [Color.parse(colour).rgb for colour in (colours.muted, *hues, colours.foreground)]
    return TerminalTheme(Color.parse(colours.background).rgb, eight[-1], eight, eight)
