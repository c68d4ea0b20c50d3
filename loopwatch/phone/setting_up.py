"""Chooses a topic, writes it into config.toml, draws it as a QR code, and sends the test alert."""

import json
import secrets

from loopwatch.base.errors import BadInput
from loopwatch.base.text import decode_saved
from loopwatch.config.user_settings import (
    PhoneSettings,
    read_token,
    read_topic_url,
    read_user_settings,
    user_settings_path,
)
from loopwatch.phone import phone_ledger
from loopwatch.phone.listener_files import PhoneFiles, save_privately
from loopwatch.phone.ntfy import CodedButton, Ntfy, NtfyAccess, NtfyFailed, machine_name

_BLOCKS = {(False, False): " ", (True, False): "▀", (False, True): "▄", (True, True): "█"}


def new_phone(server: str, token: str | None) -> PhoneSettings:
    if "://" not in server:
        server = f"https://{server.strip()}"
    topic = f"loopwatch-{secrets.token_hex(16)}"
    try:
        server, topic = read_topic_url(f"{server.strip().rstrip('/')}/{topic}")
    except BadInput:
        raise BadInput('Give the server\'s address alone, as in "https://ntfy.example.org".') from None
    try:
        return PhoneSettings(server, topic, read_token(token) if token is not None else None)
    except BadInput as error:
        raise BadInput(f"--token: {error}") from None


def save_phone(phone: PhoneSettings) -> None:
    """The table is added at the end, so all that the person wrote stays as it was."""
    path = user_settings_path()
    content = decode_saved(path.read_bytes(), str(path)) if path.exists() else ""
    if content.strip():
        content = content.rstrip("\n") + "\n\n"
    content += f"[phone]\nurl = {json.dumps(phone.url)}\n"
    if phone.token:
        content += f"token = {json.dumps(phone.token)}\n"
    content += "# approve = true  # Without it, the phone can retry, answer and stop.\n"
    read_user_settings(content, str(path))
    save_privately(path, content.encode())


def android_link(phone: PhoneSettings) -> str:
    """Android's app subscribes from a link of this kind alone. The iPhone's takes none."""
    scheme, _, address = phone.url.partition("://")
    return f"ntfy://{address}" if scheme == "https" else f"ntfy://{address}?secure=false"


def iphone_caution(phone: PhoneSettings) -> str | None:
    """A server does not say whether it has that setting, so this can only remind."""
    if phone.server == "https://ntfy.sh":
        return None
    return (
        "An iPhone gets no push from your own server unless "
        'its server.yml has upstream-base-url: "https://ntfy.sh".'
    )


def qr_lines(text: str) -> list[str]:
    """Each character is two modules tall. The light ones are drawn, as suits a dark terminal."""
    import segno

    code = segno.make(text, error="l", micro=False)
    rows = [[not dark for dark in row] for row in code.matrix_iter(border=2)]
    rows.append([False] * len(rows[0]))  # Their number is odd.
    pairs = zip(rows[::2], rows[1::2], strict=True)
    return ["".join(_BLOCKS[cell] for cell in zip(upper, lower, strict=True)) for upper, lower in pairs]


# The test alert, whose button takes the same way back as a real one's.

TRIAL_SEQUENCE = "loopwatch-test"


def send_trial(ntfy: Ntfy, access: NtfyAccess, files: PhoneFiles) -> None:
    code = phone_ledger.new_code()
    title = f"loopwatch on {machine_name()}: test alert"
    body = "Alerts reach you here. Tap the button to see that your answers get back."
    files.begin_trial(phone_ledger.hashed(code))
    try:
        ntfy.publish(access, TRIAL_SEQUENCE, title, body, "normal", [CodedButton("it works", code)])
    except NtfyFailed:
        files.end_trial()
        raise
    files.summon_listener()
