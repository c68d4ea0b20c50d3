"""The review page: a diff with its doubts, comments and viewed marks, and the answers that end a review.

The run is the truth about comments, and the page draws whatever the feed last brought. The diff itself stays
still while it is read, even if the loop goes on.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType

from loopwatch.client.run_client import RunClient
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import CodeSpot
from loopwatch.core.rules import budget, comments, permissions, taking_back
from loopwatch.core.state.dialogue import Comment
from loopwatch.core.state.run import Lap, PlanItem, Run
from loopwatch.host.values import DiffChoice, DiffPlace, ReviewMarks
from loopwatch.tui import answer_dialogs, words
from loopwatch.tui.availability import READ_ONLY
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.keys import key_names
from loopwatch.tui.pages import review_dialogs, review_sections
from loopwatch.tui.pages.account_page import AccountPage, AccountPane
from loopwatch.tui.pages.diff_view import DiffView
from loopwatch.tui.pages.page import Page, app_of
from loopwatch.tui.pages.review_dialogs import NEED_NO_LINES, ONLY_READING, REVIEW_KEYS, ReviewOutbox
from loopwatch.views import lap_text
from loopwatch.views.comment_text import place_of
from loopwatch.views.patch import PatchLine, size_of

_LOOK_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 2
_SENDS: dict[str, commands.Command] = {
    "send_back": commands.SendBack(),
    "approve": commands.Approve(),
    "message": commands.Message(""),
}


class DiffPage(Page[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = REVIEW_KEYS

    def __init__(self, client: RunClient, lap: Lap | None = None, *, unread: bool = False) -> None:
        super().__init__()
        self._client = client
        self.view = DiffView(client, DiffChoice(attempt=lap.attempt if lap else None, unread=unread))
        self.view.patch.rows_under = self._rows_under
        self.account = AccountPane(classes="pane")
        self._run = client.run  # As it was last drawn.
        self._read_at = _trees(client.run)  # The trees that the diff in view rests on.
        self._changed_the_tree = False
        self._places: review_sections.Places = {}
        self._outbox = ReviewOutbox(app_of(self), client)
        self._marked_at_once: list[str] = []

    def body(self) -> ComposeResult:
        # They are there before the files are, so that the page opens on the first of them.
        self.view.sections = review_sections.sections_of(self.app, self._run, self._places, time.time())
        yield self.account
        yield self.view

    def on_mount(self) -> None:
        self._draw()
        self.set_interval(_LOOK_SECONDS, self._keep_up)

    async def press(self, key: events.Key) -> None:
        """Takes keys in order, so that letters typed straight after `c` go into the comment's box."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._wait_until_ready_for(key.key), _LONGEST_WAIT_SECONDS)
        if active := self.active_bindings.get(key.key):
            await self.app.run_action(active.binding.action, active.node)
        elif bound := self._bindings.key_to_bindings.get(key.key):
            self.notify(self._why_not(bound[-1].action) or "", severity="warning", timeout=4)
        self.refresh_bindings()

    async def _wait_until_ready_for(self, key: str) -> None:
        """A key may be meant for a list of files, or a file's lines, that are about to appear."""
        active = self.active_bindings.get(key)
        if active and (active.binding.id == "page.close" or active.node is self.view.blocks):
            return
        await self.view.listed.wait()
        active = self.active_bindings.get(key)
        if self.view.section is None and not (active and active.binding.id in NEED_NO_LINES):
            await self.view.patch.arrived.wait()

    # Keeping up with the run.

    def _keep_up(self) -> None:
        if self._run is self._client.run:
            return
        self._run = self._client.run
        nothing_to_disturb = self._changed_the_tree or self.view.change is None
        if self._is_behind and nothing_to_disturb and not self._run.trees.restoring:
            self.action_reload()
        self._read_marks()
        self._draw()

    @property
    def _is_behind(self) -> bool:
        return self._read_at != _trees(self._run)

    def on_diff_view_loaded(self) -> None:
        self._read_marks()
        self._draw()

    def on_diff_view_moved(self) -> None:
        path = self.view.change.path if self.view.change else None
        self.account.follow(self._run, self.view.which, path, key_names(self)["review.account"])

    def on_resize(self) -> None:
        self.on_diff_view_moved()

    def on_cursor_lines_cursor_moved(self) -> None:
        self.refresh_bindings()

    def _read_marks(self) -> None:
        span = self.view.span
        calls_made = self._outbox.calls_made

        def take(marks: ReviewMarks) -> None:
            # Marks that are still on their way to the host must not flicker off.
            if self.view.viewed is None or (calls_made == self._outbox.calls_made and not was_busy):
                self.view.viewed = set(marks.viewed)
            self._places = marks.comments
            self._draw()

        was_busy = self._outbox.is_busy
        if span:
            ask_in_background(self, partial(self._client.host.read_review_marks, self._client.id, span), take)

    def _draw(self) -> None:
        run = self._run
        view = self.view
        view.comment_counts = Counter(draft.spot.path for draft in comments.open_comments(run) if draft.spot)
        view.set_sections(review_sections.sections_of(self.app, run, self._places, time.time()))
        view.patch.draw_again()
        details: list[str | Text] = [run.name, words.status(run)]
        if view.span:
            title = "since the last review" if view.which.unread else view.span.title
            details += [title, Text(lap_text.diff_size(size_of(view.changes)), "muted")]
        self.entitle("Review", *details)
        behind = f"the files have changed since · {key_names(self)['review.reload']} reads them again"
        view.set_notice(behind if self._is_behind else "")

    def _comments_under(self, path: str, line: PatchLine | None) -> list[Comment]:
        found = []
        for comment in comments.open_comments(self._run):
            spot = comment.spot
            placed = self._places.get(comment.id)
            if spot is None or placed is None or spot.path != path:
                continue
            number = 0
            if line:
                number = (line.new if spot.side == "new" else line.old) or -1
            if placed.line == number:
                found.append(comment)
        return found

    def _rows_under(self, path: str, line: PatchLine | None, width: int) -> list[Text]:
        return [
            row
            for comment in self._comments_under(path, line)
            for row in review_sections.comment_box(self._run, comment, self._places[comment.id], width)
        ]

    # What is chosen, and what can be done with it.

    @property
    def _doubt(self) -> str | None:
        section = self.view.section
        return section.id if section and section.id != review_sections.COMMENTS else None

    @property
    def _comment(self) -> Comment | None:
        view = self.view
        if view.section and not self._doubt:
            return next(iter(comments.open_comments(self._run)[view.blocks.cursor :]), None)
        if view.change is None or (line := view.patch.line_at(view.patch.cursor)) is None:
            return None
        under = self._comments_under(view.change.path, line if view.patch.cursor else None)
        return under[-1] if under else None

    @property
    def _draft(self) -> Comment | None:
        comment = self._comment
        return comment if comment and comment.sent_after is None else None

    def _items_to_drop(self) -> list[PlanItem]:
        run = self._run
        entries = [
            entry for entry in taking_back.items_with_work(run) if entry.item.id not in run.review.dropped
        ]
        return [entry for entry in entries if entry.item.id == self.view.which.item] or entries

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._why_not(action) is None

    def _why_not(self, action: str) -> str | None:
        run = self._run
        if app_of(self).read_only and action not in ONLY_READING:
            return READ_ONLY
        if why := self._what_to_choose_first(action):
            return why
        match action:
            case "revert" if self._doubt:
                return permissions.why_closed(run, commands.RevertFile(self._doubt))
            case "send_back" | "approve" | "message":
                return permissions.why_closed(run, _SENDS[action])
            case "account" if not self.account.display:
                return "The agent gave no account of this diff."
            case "item" if not taking_back.items_with_work(run):
                return "No item of a plan has work to show."
            case "drop":
                return taking_back.why_not_now(run) if self._items_to_drop() else "No item has work to drop."
            case "restore" if not run.review.dropped:
                return "No item's work has been dropped."
        return None

    def _what_to_choose_first(self, action: str) -> str | None:
        view = self.view
        match action:
            case "accept" | "revert" if self._doubt is None:
                return "Choose a doubt first. Any that are open are at the top of the list."
            case "open" if view.section is None:
                return "Choose a doubt or a comment first."
            case "comment" if view.section and self._draft is None:
                return "Go to a line of a file to comment on it."
            case "comment" if view.section is None and view.change is None:
                return "There is no file to comment on."
            case "viewed" | "range" if view.change is None:
                return "Choose a file first."
            case "close_comment" if self._comment is None:
                return "There is no comment at the cursor."
        return None

    # Reading.

    def action_close(self) -> None:
        patch = self.view.patch
        if patch.range_from is not None:
            patch.toggle_range()
        elif patch.needle:
            self.view.set_needle("")
        else:
            self.dismiss(None)

    def action_file(self, step: int) -> None:
        self.view.action_file(step)

    def action_change(self, step: int) -> None:
        if self.view.change is None or not self.view.patch.go_to_change(step):
            self.view.action_file(step)

    def action_range(self) -> None:
        self.view.patch.toggle_range()

    async def action_which_diff(self) -> None:
        await self.app.push_screen(review_dialogs.which_diff(self._run, self._show))

    async def action_account(self) -> None:
        await self.app.push_screen(AccountPage(self._run, self.account.accounts))

    def action_item(self, step: int) -> None:
        """Goes through the items' diffs in turn, and then back to that of the whole run."""
        names = [None, *(entry.item.id for entry in taking_back.items_with_work(self._run))]
        place = names.index(self.view.which.item) if self.view.which.item in names else 0
        self.view.leave_sections()
        self._show(DiffChoice(item=names[(place + step) % len(names)]))

    def action_unread(self) -> None:
        self._show(DiffChoice(unread=not self.view.which.unread))

    def action_reload(self) -> None:
        self._show(self.view.which)

    def _show(self, which: DiffChoice) -> None:
        self._read_at = _trees(self._run)
        self._changed_the_tree = False
        self._marked_at_once = []
        self.view.load(which)

    def _chosen_code(self) -> tuple[CodeSpot | None, int]:
        """Returns the place that the chosen doubt or comment is about, and its line in this diff."""
        doubt = self._run.doubts.known[self._doubt] if self._doubt else None
        if doubt and doubt.files:
            excerpt = doubt.pairs[0].right if doubt.pairs else None
            if excerpt:
                return CodeSpot(excerpt.path), excerpt.line
            return CodeSpot(doubt.files[0]), 0
        comment = self._comment
        if comment is None:
            return None, 0
        return comment.spot, self._places[comment.id].line if comment.id in self._places else 0

    def action_open(self) -> None:
        run = self._run
        span = self.view.span
        spot, line = self._chosen_code()
        if span is None or spot is None or not self.view.go_to(spot.path):
            self.notify("This diff has no file for it.", severity="warning")
            return

        def found(place: DiffPlace) -> None:
            if self.view.change and self.view.change.path == place.path:
                self.view.go_to(place.path, place.index)

        call = partial(self._client.host.find_line, run.id, span, spot.path, line, spot.side)
        ask_in_background(self, call, found)

    # Marking and commenting.

    def action_viewed(self) -> None:
        view = self.view
        assert view.change
        path = view.change.path
        viewed = view.viewed or set()
        paths = [change.path for change in view.changes]
        onwards = paths[paths.index(path) + 1 :] + paths[: paths.index(path)]
        if path in viewed:
            self._mark([path], viewed=False)
        else:
            self._mark([path], viewed=True)
            view.go_to(next((later for later in onwards if later not in viewed), path))

    def action_all_viewed(self) -> None:
        paths = [change.path for change in self.view.changes]
        if unviewed := [path for path in paths if path not in (self.view.viewed or ())]:
            self._marked_at_once = unviewed
            self._mark(unviewed, viewed=True)
            self.notify(f"All marked as viewed. {key_names(self)['review.all_viewed']} undoes that.")
        else:
            self._mark(self._marked_at_once or paths, viewed=False)

    def _mark(self, paths: list[str], *, viewed: bool) -> None:
        view = self.view
        if view.span:
            before = view.viewed or set()
            view.viewed = before.union(paths) if viewed else before.difference(paths)
            view.show_chosen()
            self._outbox.send(
                partial(self._client.host.mark_viewed, self._client.id, view.span, paths, viewed)
            )

    async def action_comment(self) -> None:
        patch = self.view.patch
        draft = self._draft
        if draft and patch.range_from is None:
            code = draft.spot.code.splitlines() if draft.spot else []
            edit = partial(self._keep_comment, draft.spot, partial(commands.EditComment, draft.id))
            text = self._outbox.refused_comments.get(draft.spot, draft.text)
            await self.app.push_screen(review_dialogs.comment_form(place_of(draft), code, text, edit))
        elif self.view.change and self.view.span:
            # The box opens even if the lines have yet to come, or what is typed next would be taken for keys.
            spot = patch.spot() or CodeSpot(self.view.change.path, snapshot=self.view.span.new)
            lines = [patch.line_at(index) for index in patch.selected[:8]]
            code = [line.text for line in lines if line and spot.line]
            add = partial(self._keep_comment, spot, lambda text: commands.AddComment(text, spot))
            text = self._outbox.refused_comments.get(spot, "")
            await self.app.push_screen(review_dialogs.comment_form(spot.label, code, text, add))

    def _keep_comment(
        self, spot: CodeSpot | None, command: Callable[[str], commands.Command], text: str
    ) -> None:
        self.view.patch.range_from = None
        self.view.patch.redraw()
        self._outbox.send_comment(spot, text, command(text))

    async def action_close_comment(self) -> None:
        assert self._comment
        await self.app.push_screen(review_dialogs.close_comment(self._comment, self._send))

    # Answering.

    @property
    def _send(self) -> answer_dialogs.Send:
        escalation = self._run.escalation
        return partial(app_of(self).send, self._client, escalation=escalation.number if escalation else None)

    def _change_the_tree(self, command: commands.Command) -> None:
        self._changed_the_tree = True
        app_of(self).send(self._client, command)

    def action_accept(self) -> None:
        assert self._doubt
        app_of(self).send(self._client, commands.AcceptFile(self._doubt))

    def action_revert(self) -> None:
        assert self._doubt
        self._change_the_tree(commands.RevertFile(self._doubt))

    async def action_message(self) -> None:
        await self.app.push_screen(answer_dialogs.message(self._run, self._send))

    async def action_approve(self) -> None:
        if self._is_behind:
            self.action_reload()
            self.notify("The files have changed since you opened this. Look again first.", severity="warning")
        else:
            await self.app.push_screen(review_dialogs.approve(self._run, self._send))

    async def action_send_back(self) -> None:
        run = self._run
        span = self.view.span
        app = app_of(self)
        client = self._client
        more = budget.needed(run, time.time())
        command = commands.SendBack(more=more, reviewed=span.new if span and span.covers_unread else None)

        def send_if_complete(taken: bool) -> None:
            if taken:
                app.send(client, command)

        def send(message: str) -> None:
            # The message is first kept as a draft, so that a refusal does not lose it.
            draft = client.request(commands.AddComment(message)) if message else None
            self._outbox.send(draft, send_if_complete)
            self.call_later(self._leave)

        await app.push_screen(review_dialogs.send_back(run, more, self._outbox.comments_on_their_way, send))

    def _leave(self) -> None:
        if self.is_active:
            self.dismiss(None)

    async def action_drop(self) -> None:
        ask = partial(review_dialogs.drop_work, self._run, key_names(self)["undo"], self._change_the_tree)
        show = self.app.push_screen
        await show(review_dialogs.for_an_item("Drop which item's work?", self._items_to_drop(), ask, show))

    async def action_restore(self) -> None:
        entries = [entry for entry in self._run.items if entry.item.id in self._run.review.dropped]
        ask = partial(review_dialogs.restore_work, self._change_the_tree)
        show = self.app.push_screen
        await show(review_dialogs.for_an_item("Put back which item's work?", entries, ask, show))


def _trees(run: Run) -> tuple[str, str]:
    return run.trees.reference, run.trees.latest
