"""The agent's account of the diff in view: a pane above the review, and a page for a long one."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from loopwatch.core.rules import accounts
from loopwatch.core.rules.accounts import Account
from loopwatch.core.state.run import Run
from loopwatch.host.values import DiffChoice
from loopwatch.tui.markdown import paragraphs_of
from loopwatch.tui.pages.cursor_lines import Prose
from loopwatch.tui.pages.page import Page
from loopwatch.tui.words import line, wrap
from loopwatch.views import work_text

_SHARE_OF_THE_SCREEN, _ROWS_FOR_THE_DIFF = 4, 12
_FRAME_ROWS, _FRAME_COLUMNS = 2, 4
_MOST_SHOWN = 20  # Accounts in the pane. The page has them all.


def accounts_of(run: Run, which: DiffChoice, path: str | None = None) -> list[Account]:
    """In a diff of many laps, the account follows the file: it is that of the laps which changed it."""
    if which.item:
        return accounts.of_item(run, which.item)
    if which.attempt:
        return accounts.of_laps(run, run.laps[which.attempt - 1 : which.attempt])
    kept = work_text.kept_accounts(run)
    if path is None:
        return kept
    numbers = set()
    for lap in run.laps:
        if lap.measurement and any(change.path == path for change in lap.measurement.work):
            numbers.add(lap.number)
    return [account for account in kept if account.lap in numbers]


def account_rows(run: Run, shown: list[Account], width: int) -> list[Text]:
    return list(_rows(run, shown, width))


def _height(run: Run, shown: list[Account], width: int, most: int) -> int:
    """It stops at `most` rows, since a night's accounts are slow to lay out."""
    return len(list(islice(_rows(run, shown, width), most)))


def _rows(run: Run, shown: list[Account], width: int) -> Iterator[Text]:
    for account in shown:
        if account is not shown[0]:
            yield Text()
        where = work_text.about(run, account.item, account.lap)
        if account.subject and len(account.subject) + len(where) + 2 > width:
            where = f"lap {account.lap}"
        gap = "  " if account.subject else ""
        yield from wrap(line((account.subject, "bold"), gap, (where, "muted")), width)
        for text in account.heads_ups:
            yield from wrap(line(("! Heads-up: ", "strong.warning"), text), width, 2)
        yield from paragraphs_of(account.body, width)


class AccountPane(Prose):
    DEFAULT_CSS = "AccountPane.pane { border-title-color: $text-muted; border-subtitle-color: $text-muted; }"
    can_focus = False
    accounts: list[Account]

    def follow(self, run: Run, which: DiffChoice, path: str | None, key: str) -> None:
        """Its height is that of the diff's longest account, so that the files below it stay in place."""
        every = accounts_of(run, which)
        screen = self.app.size
        shown = accounts_of(run, which, path)
        self.display = bool(every)
        if not every:
            return
        width = screen.width - _FRAME_COLUMNS
        room = max(2, (screen.height - _ROWS_FOR_THE_DIFF) // _SHARE_OF_THE_SCREEN)
        height = _height(run, every, width, room)
        self.styles.height = height + _FRAME_ROWS
        self.border_title = work_text.ACCOUNTS
        is_cut = _height(run, shown, width, height + 1) > height
        self.border_subtitle = Text(f"{key} shows it all") if is_cut else ""
        self.accounts = shown or every
        self.top = (0, 0)
        self.empty_text = "The agent said nothing of this file."
        self.show(partial(account_rows, run, shown[:_MOST_SHOWN]))


class AccountPage(Page[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "close", show=False, id="review.account")]

    def __init__(self, run: Run, shown: list[Account]) -> None:
        super().__init__()
        self._run = run
        self._shown = shown
        self.prose = Prose(classes="pane")

    def body(self) -> ComposeResult:
        yield self.prose

    def on_mount(self) -> None:
        self.entitle(
            work_text.ACCOUNTS, self._run.name, Text("its own word, which nothing has measured", "muted")
        )
        self.prose.top = (0, 0)
        self.prose.show(partial(account_rows, self._run, self._shown))
