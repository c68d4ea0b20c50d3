"""What the word in a task's status means. Every format asks here."""

import re

_FINISHED = {
    *("true", "yes", "y", "1", "x", "done", "complete", "completed", "closed", "finished", "pass"),
    *("passed", "passes", "passing", "resolved", "implemented", "verified", "merged", "shipped"),
    *("review", "inreview", "readyforreview"),  # The work is there, and waits for a reader.
}
_GIVEN_UP = {"cancelled", "canceled", "wontfix", "wontdo", "skipped", "dropped", "obsolete", "tombstone"}
_NOT_OWED = {"deferred", "optional"}
_OPEN = {
    *("todo", "open", "pending", "notstarted", "notdone", "notcomplete", "notcompleted", "inprogress", "wip"),
    *("backlog", "ready", "readyfordev", "planned", "draft", "drafted", "new", "blocked", "incomplete"),
    *("partial", "partiallycomplete", "started", "active", "doing", "contexted", "approved", "proposed"),
}
_TICKS = ("✅", "✓", "✔", "[x]", "[X]")
_OPEN_MARKS = ("[ ]", "⬜", "☐", "🔲", "⏳", "🚧", "🔄", "❌", "🔴", "🟡")
# What follows a status is a remark on it, as in "Complete (2026-01-05)" or "Done - see the notes".
_REMARK = re.compile(r"\s*(?:[(,;:—–]|\s-\s|\.\s|\s(?:on|in|at|as of|by)\s(?!progress|review)|\s\d).*", re.S)


def _word(status: object) -> str:
    text = str(status).casefold().removeprefix("[x]").lstrip("([")
    return "".join(filter(str.isalnum, _REMARK.sub("", text)))


def is_finished(status: object) -> bool:
    word = _word(status)
    if word:
        return word in _FINISHED
    return str(status).strip().startswith(_TICKS)


def is_status(text: str) -> bool:
    """Tells a task's status from other things of that name, such as an HTTP status."""
    word = _word(text)
    if word in _FINISHED:
        return len(word) > 1
    if "|" in text:
        return is_status(text.partition("|")[0])  # A template's choices, of which none was picked.
    return word in _GIVEN_UP | _NOT_OWED | _OPEN or text.strip().startswith(_TICKS + _OPEN_MARKS)


def is_not_owed(status: object) -> bool:
    return _word(status) in _NOT_OWED


def given_up_as(status: object) -> str | None:
    word = _word(status)
    return word if word in _GIVEN_UP else None
