"""Apprise URLs. They hold secrets, so nothing that Apprise logs or raises is passed on as it is.

Run as a program, it reads a JSON list of URLs on stdin and prints a line for each that cannot be used.
"""

import json
import logging
import re
import sys
from contextvars import ContextVar

import apprise

from loopwatch.views.alerts import Alert

# How to ask each service not to make a sound. Mail and bare webhooks have none to make.
_SILENCERS = {
    "ntfy": "priority=low",
    "ntfys": "priority=low",
    "tgram": "silent=yes",
    "pover": "priority=moderate",
    "gotify": "priority=low",
    "gotifys": "priority=low",
    **dict.fromkeys(("mailto", "mailtos", "json", "jsons", "form", "forms", "xml", "xmls"), ""),
}
_NOT_UNDERSTOOD = "Apprise does not understand it"


_clues: ContextVar[list[str]] = ContextVar("clues")  # Apprise carries the context into its own threads.


class _ClueKeeper(logging.Handler):
    """Keeps the part of a warning that cannot be a secret."""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        clues = _clues.get([])
        if status := re.search(r"error=([45]\d\d)\b", message):
            clues.append(f"the server answered {status[1]}")
        elif "connection error" in message.lower():
            clues.append("the server could not be reached")


logging.getLogger("apprise").addHandler(_ClueKeeper(logging.WARNING))
logging.getLogger("apprise").propagate = False


def silenced(url: str) -> str | None:
    """Returns the URL that delivers without a sound, or None where the service has no way to."""
    option = _SILENCERS.get(url.partition("://")[0].lower())
    if not option:
        return None if option is None else url
    return f"{url}{'&' if '?' in url else '?'}{option}"  # Of two values, Apprise takes the last.


def send(url: str, alert: Alert) -> str | None:
    """Gives the reason if it failed."""
    service = _service(url)
    if service is None:
        return _NOT_UNDERSTOOD
    kind = apprise.NotifyType.INFO if alert.kind in ("review", "end") else apprise.NotifyType.WARNING
    _clues.set(clues := ["the service did not take it"])
    if service.notify(alert.message, alert.title, kind, body_format=apprise.NotifyFormat.TEXT):
        return None
    return clues[-1]


def _service(url: str) -> apprise.Apprise | None:
    service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="loopwatch", async_mode=False))
    return service if service.add(url) else None


if __name__ == "__main__":
    for place, each in enumerate(json.load(sys.stdin), 1):
        if _service(each) is None:
            print(f"No notification will reach URL {place}: {_NOT_UNDERSTOOD}.")
