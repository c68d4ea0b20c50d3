"""`loopwatch phone`."""

import dataclasses
import shutil
import sys
import textwrap
import time
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.cli.common import has_terminal, refuse_if_read_only
from loopwatch.cli.output import in_colour, say

if TYPE_CHECKING:
    from loopwatch.config.user_settings import PhoneSettings
    from loopwatch.phone.listener_files import PhoneFiles
    from loopwatch.phone.ntfy import NtfyAccess

_WAIT_SECONDS = 300
_GAP = "    "
_WHICH_SERVER = (
    "Alerts pass through an ntfy server, which sees your goals and what your agents say. "
    "Use your own, or the free public one, https://ntfy.sh."
)


def phone(
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="The ntfy server: your own, or https://ntfy.sh.")
    ] = None,
    token: Annotated[str | None, typer.Option(help="For a server with access control.")] = None,
    wait: Annotated[bool, typer.Option(help="At a terminal, wait for the test alert's tap.")] = True,
) -> None:
    """Set up alerts that you can answer from your phone, or test them again."""
    from loopwatch.config.user_settings import load_user_settings, user_settings_path
    from loopwatch.phone import setting_up
    from loopwatch.phone.doctor_checks import cautions_for_set_up
    from loopwatch.phone.listener_files import PhoneFiles

    refuse_if_read_only()
    cautions = cautions_for_set_up()
    path = user_settings_path()
    known = load_user_settings().phone
    if known and _is_another(known, server, token):
        raise BadInput(f"A phone is set up already. Edit [phone] in {path}, or delete it and run this again.")
    settings = known or setting_up.new_phone(server or _ask_for_server(), token)
    files = PhoneFiles()
    settings, who_can_read = _send_trial(settings, files, is_new=known is None)
    _show_how_to_subscribe(settings)
    say(f"It is kept in {path}.")
    if on_an_iphone := setting_up.iphone_caution(settings):
        cautions.append(on_an_iphone)
    for caution in (who_can_read, *cautions):
        say()
        say((_wrapped(caution), "warn"))
    say()
    say("A test alert was sent. Tap its button, and the phone will get a confirmation.")
    if wait and has_terminal():
        _await_tap(files)


def _is_another(known: "PhoneSettings", server: str | None, token: str | None) -> bool:
    return (server or known.server).rstrip("/") != known.server or token not in (None, known.token)


def _send_trial(
    settings: "PhoneSettings", files: "PhoneFiles", *, is_new: bool
) -> "tuple[PhoneSettings, str]":
    """Saves new settings once the server takes them. Returns them, and who can read the topic."""
    from loopwatch.phone import setting_up
    from loopwatch.phone.ntfy import Ntfy, NtfyFailed

    try:
        settings, access = _with_access(settings, may_ask=is_new)
        ntfy = Ntfy(settings)
        is_open = ntfy.is_open_to_all()
        if is_new:
            setting_up.save_phone(settings)
        setting_up.send_trial(ntfy, access, files)
    except NtfyFailed as failure:
        advice = "Check the address, and that the server is running."
        if failure.is_denial:
            advice = "It needs a token whose user may read and write the topic: see docs/away.md."
        raise LoopwatchError(f"No test alert was sent to {settings.server}: {failure}. {advice}") from None
    return settings, _who_can_read(settings, access, is_open)


def _ask_for_server() -> str:
    """No server is assumed: what goes to a third party is the person's choice."""
    if not has_terminal():
        raise BadInput(f"{_WHICH_SERVER} Name it with --server.")
    say(_wrapped(_WHICH_SERVER))
    return str(typer.prompt("Server"))


def _with_access(settings: "PhoneSettings", *, may_ask: bool) -> "tuple[PhoneSettings, NtfyAccess]":
    from loopwatch.config.user_settings import read_token
    from loopwatch.phone.ntfy import Ntfy, NtfyFailed

    try:
        return settings, Ntfy(settings).find_access()
    except NtfyFailed as failure:
        if not (failure.is_denial and may_ask and settings.token is None and has_terminal()):
            raise
    token = read_token(typer.prompt("That server has access rules. Your token", hide_input=True))
    return _with_access(dataclasses.replace(settings, token=token), may_ask=False)


def _wrapped(text: str) -> str:
    if not has_terminal():
        return text
    return textwrap.fill(text, shutil.get_terminal_size().columns - 1, break_long_words=False)


def _show_how_to_subscribe(settings: "PhoneSettings") -> None:
    from loopwatch.phone.setting_up import android_link, qr_lines

    if "utf" in (sys.stdout.encoding or "").lower():
        android = qr_lines(android_link(settings))
        iphone = qr_lines(settings.url)
        titles = ("Android: scan this to subscribe.", "iPhone: scan this, and copy the topic.")
        width = len(android[0])
        if width + len(_GAP) + max(len(iphone[0]), len(titles[1])) <= shutil.get_terminal_size().columns:
            say(f"{titles[0]:<{width}}{_GAP}{titles[1]}")
            for left, right in zip_longest(android, iphone, fillvalue=""):
                print(f"{_drawn(left.ljust(width))}{_GAP}{_drawn(right)}")
        else:
            for title, lines in zip(titles, (android, iphone), strict=True):
                say(title)
                print("\n".join(map(_drawn, lines)))
    say("In the ntfy app, + subscribes by hand, to this server and topic:")
    say((settings.url, "bold"))


def _drawn(line: str) -> str:
    """It is white on black whatever the theme, since not every camera reads a code with swapped colours."""
    return f"\x1b[97;40m{line}\x1b[0m" if in_colour() else line


def _who_can_read(settings: "PhoneSettings", access: "NtfyAccess", is_open: bool) -> str:
    if is_open:
        words = (
            "This topic is public: anyone who knows its name can read your alerts, press their buttons and "
            "send your agents messages. Keep it as secret as a password."
        )
    else:
        words = "Only those whom the server lets read this topic can see your alerts and press their buttons."
    words += " Whoever runs the server can too."
    if access.buttons_need_token:
        words += " Each button carries your token."
    if settings.server.startswith("http://"):
        words += " With http://, nothing is encrypted on the way."
    return words


def _await_tap(files: "PhoneFiles") -> None:
    say(("Waiting for the tap. Ctrl+C leaves it for later.", "dim"))
    deadline = time.monotonic() + _WAIT_SECONDS
    try:
        while files.open_trial() and time.monotonic() < deadline:
            time.sleep(0.2)
    except KeyboardInterrupt:
        say()
    if files.open_trial():
        say("No tap has arrived. The phone is set up all the same, and `loopwatch phone` tests it again.")
    else:
        say(("✓", "good"), " Your tap arrived. You can answer from the phone.")
