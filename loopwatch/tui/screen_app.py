"""What the feed, the actions and the pages may ask of the app: its view, toasts, clipboard, editor and theme.

`LoopwatchApp` builds on this and wires those parts together, so none of them has to import it.

A theme's colours go on Textual's variables, our named styles, and the colours that agents print.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from rich.terminal_theme import TerminalTheme
from rich.theme import Theme as RichTheme
from textual.app import App
from textual.color import Color
from textual.theme import Theme

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.text import count, safe
from loopwatch.client import preferences
from loopwatch.client.boards import AllBoards, Board
from loopwatch.client.host import Host
from loopwatch.client.preferences import Colours
from loopwatch.client.run_client import RunClient
from loopwatch.core.model import commands
from loopwatch.tui import terminal
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.dashboard import Dashboard
from loopwatch.tui.view import View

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


class ScreenApp(App[None]):
    def __init__(self, host: Host, run_id: str | None, clock: Callable[[], float]) -> None:
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.animation_level = "none"
        self.read_only = host.read_only
        self.clock = clock
        self.failure: Exception | None = None
        self.theme_name = preferences.chosen_theme() or preferences.DEFAULT_THEME
        self._theme_problem = ""
        self._colours: preferences.Colours | None = None
        self._theme_edited_at: int | None = None
        board = AllBoards(Board.read_or_recall(host, run_id))  # There is no screen to keep waiting yet.
        self.view = View(board, host.read_only, now=clock())
        self.view.select(board.get(run_id or "") or next(iter(board.clients), None))
        self.wear_theme()
        self.dashboard = Dashboard(self.view)

    async def perform(self, action: str) -> None:
        raise NotImplementedError

    def show_view(self) -> None:
        raise NotImplementedError

    def show_run(self, run_id: str | None) -> None:
        raise NotImplementedError

    def send(self, client: RunClient, command: commands.Command, escalation: int | None = None) -> None:
        raise NotImplementedError

    def act(
        self, client: RunClient, call: partial[None], granted: str, escalation: int | None = None
    ) -> None:
        raise NotImplementedError

    def attempt(self, work: Callable[[], None]) -> None:
        """Does work of this machine's own in a thread, with a toast if it fails."""

        def guarded() -> None:
            try:
                work()
            except (LoopwatchError, OSError) as error:
                self.notify(str(error), severity="error", timeout=10)

        self.run_worker(guarded, thread=True)

    def copy(self, text: str) -> None:
        text = safe(text)
        self.copy_to_clipboard(text)
        if not self.is_headless:
            self.attempt(partial(terminal.copy_by_program, text))
        self.notify(f"Copied {count(len(text.splitlines()), 'line')}.", timeout=2)

    def edit(
        self,
        client: RunClient,
        name: str,
        *,
        must_exist: bool = False,
        then: Callable[[], object] | None = None,
    ) -> None:
        """Opens a file of the run's tree in the person's editor."""

        def open_editor(file: str) -> None:
            try:
                terminal.edit(self, client.host, file)
            except BadInput as error:
                self.notify(str(error), severity="warning")
                return
            if then:
                then()

        ask_in_background(self, partial(client.host.locate_file, client.id, name, must_exist), open_editor)

    def notify(self, message: str, *, title: str = "", **options: Any) -> None:
        """Any toast may quote an agent, so none is markup."""
        options["markup"] = False
        super().notify(safe(message[:600]), title=safe(title), **options)

    def wear_theme(self, name: str | None = None) -> None:
        """Applies the chosen theme as its file is now, or another for a preview."""
        self.worn_theme = name or self.theme_name
        problem = ""
        self._theme_edited_at = preferences.edited_at(self.worn_theme)
        try:
            colours = preferences.load_theme(self.worn_theme)
        except BadInput as error:
            colours = preferences.default_theme()
            problem = f"{error} The default theme is in force."
        if problem and problem != self._theme_problem:
            self.notify(problem, severity="error", timeout=15)
        self._theme_problem = problem
        if colours != self._colours:
            self._colours = colours
            wear(self, colours)

    def wear_edited_theme(self) -> bool:
        """Takes up an edit to the theme's file, and tells whether there was one."""
        edited = preferences.edited_at(self.worn_theme) != self._theme_edited_at
        if edited:
            self.wear_theme(self.worn_theme)
        return edited

    def fail(self, error: Exception) -> None:
        self._handle_exception(error)

    def choose_theme(self, name: str) -> None:
        self.theme_name = name
        self.wear_theme()
        self.attempt(partial(preferences.remember_theme, name))

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print a traceback. The command line reports the error once the screen is closed."""
        self.failure = self.failure or error
        if self.is_headless:
            super()._handle_exception(error)
        else:
            self.exit()
