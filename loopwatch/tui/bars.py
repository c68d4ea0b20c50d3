"""The status line, the tabs and the footer."""

from collections.abc import Iterator

from rich.text import Text

from loopwatch.base.text import count, listed, one_line
from loopwatch.core.model.plan import PlanEdits
from loopwatch.core.rules import accounts, drafting, questions
from loopwatch.core.state.run import ENDED
from loopwatch.tui import words
from loopwatch.tui.availability import why_not
from loopwatch.tui.keys import ACTIONS
from loopwatch.tui.view import PANES, View
from loopwatch.tui.words import button, joined, line, spread
from loopwatch.views import comment_text, external_text
from loopwatch.views.landing_text import target_moved

_ALWAYS = ("quit", "help")
_Notice = tuple[str, str, str]  # Its text, its style, and the action that attends to it.


def status_rows(view: View, width: int) -> list[Text]:
    """What a person must not miss takes a second row rather than be cut."""
    left = _subject(view, width)
    notices = _notices(view)
    calls = _calls(view)
    right = line(joined([*notices, *calls], "   "), " ")
    if left.cell_len + right.cell_len + 2 <= width:
        return [spread(left, right, width)]
    first = spread(left, line(joined(calls, "  "), " "), width)
    return [first, *(line(" ", row) for row in words.flowed(notices, width - 1, "   "))]


def _subject(view: View, width: int) -> Text:
    brand = line((" loopwatch ", "brand"))
    if view.client is None:
        return brand
    run = view.run
    level = run.protection.level
    agent = run.agent_label(run.last) if run.last else run.settings.agent.label
    if control := external_text.control(run):
        protection = (control, "warning" if run.external.held else "secondary")
    elif level == "none":
        protection = ("no sandbox", "muted")
    else:
        protection = (level, "secondary")
    parts: list[words.Part | None] = [
        (one_line(run.label, max(12, width // 5)), "bold"),
        words.last_known(run) if view.absence else words.status(run),
        f"lap {run.last.number}" if run.last else None,
        (agent, "muted") if width >= 100 else None,
        button("summary", protection),
    ]
    return line(brand if width >= 100 else "", " ", joined(parts, "  "))


def _notices_of_the_work(view: View) -> Iterator[_Notice]:
    run = view.run
    if not run.escalation and not why_not(view, "reply"):
        yield count(len(questions.open_questions(run)), "open question"), "warning", "reply"
    if claims := run.false_claims:
        yield count(claims, "false claim"), "warning", "why"
    unread = run.review.unreviewed
    if unread.files:
        lines = count(unread.added + unread.removed, "unread line")
        yield f"{lines} in {count(unread.files, 'file')}", "none", "unread"
    if unsent := comment_text.in_brief(run):
        yield unsent, "warning", "diff"
    if not view.card_open and (heads_ups := accounts.heads_ups(run)):
        yield count(len(heads_ups), "heads-up"), "warning", "diff"


def _notices_of_the_set_up(view: View) -> Iterator[_Notice]:
    run = view.run
    if run.backlog.held != PlanEdits() and run.status not in ENDED:
        yield "plan edited, not all in force", "warning", "reload"
    if moved := view.shown.state.target_moved:
        yield target_moved(moved), "warning", "summary" if why_not(view, "land") else "land"
    if view.settings_edited:
        yield "settings edited, not in force", "warning", "reload"
    if unmeasured := external_text.blind_spots(run):
        yield f"cannot measure {listed([what for what, _ in unmeasured], 2)}", "warning", "summary"
    if run.created.warnings:
        yield count(len(run.created.warnings), "note"), "warning", "summary"


def _notices(view: View) -> list[Text]:
    notices = []
    if view.client:
        for text, style, action in (*_notices_of_the_work(view), *_notices_of_the_set_up(view)):
            notices.append(button(action, (text, style), " ", (view.keys.name(action), "key")))
    notices += _absences(view)
    if view.board.damaged:
        notices.append(button("loops", (f"✗ {count(len(view.board.damaged), 'damaged run')}", "error")))
    if view.read_only:
        notices.append(line(("read-only", "secondary")))
    return notices


def _absences(view: View) -> list[Text]:
    """The host in view is always named. Of the others, those still being connected to are not news."""
    others = [absence for absence in view.board.absences if absence.why and absence is not view.absence]
    texts = [view.absence.label(view.now)] if view.absence else []
    if len(others) == 1:
        texts.append(others[0].label(view.now))
    elif others:
        texts.append(f"{count(len(others), 'host')} unreachable")
    return [button("loops", (f"? {text}", "warning")) for text in texts]


def _calls(view: View) -> list[Text]:
    return [button("answer", (f" {text} ", style)) for text, style in calls(view)]


def calls(view: View) -> list[tuple[str, str]]:
    waiting = view.waiting
    ready = sum(client.run.ready_for_review or drafting.waits(client.run) for client in waiting)
    urgent = len(waiting) - ready
    found = []
    if ready:
        found.append((f"◆ {ready} to review", "accent"))
    if urgent:
        verb = "needs" if urgent == 1 else "need"
        found.append((f"! {count(urgent, 'loop')} {verb} you", "alarm"))
    return found


def tabs_row(view: View) -> Text:
    def tab(name: str) -> Text:
        label = "card" if name == "output" and view.card_open else name
        digit = str(PANES.index(name) + 1)
        if view.option_on(digit):
            digit = " "  # It picks that option now.
        if name == view.pane:
            return button(name, (f" {digit} {label} ", "tab"))
        return button(name, (f" {digit}", "key"), (f" {label} ", "muted"))

    return joined(map(tab, view.panes), " ")


def footer_row(view: View, width: int) -> Text:
    right = line(joined(map(view.hint, _ALWAYS), "  "), " ")
    offered = []
    taken = set()
    for action in ACTIONS.values():
        key = view.keys.name(action.id)
        if not action.footer or action.id in _ALWAYS or key in taken:
            continue
        if not why_not(view, action.id):
            offered.append(view.hint(action.id))
            taken.add(key)
    if label := escape_label(view):
        offered.insert(0, view.hint("escape", label))
    if view.needle:
        offered.sort(key=lambda hint: not hint.plain.endswith(("search", "match", "previous")))
    fitting = words.flowed(offered, width - right.cell_len - 3)[:1]
    return spread(line(" ", *fitting), right, width)


def escape_label(view: View) -> str | None:
    """Escape undoes one thing at a time, in this order."""
    if view.zoomed:
        return "unzoom"
    if view.needle:
        return "end search"
    if view.pinned is not None:
        return "latest lap"
    return "put aside" if view.card_open and view.pane == "output" else None
