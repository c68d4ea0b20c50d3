"""The test alert, whose button takes the same way back as a real one's."""

from loopwatch.client.ntfy import CodedButton, Ntfy, NtfyAccess, NtfyFailed, machine_name
from loopwatch.client.phone_files import PhoneFiles
from loopwatch.phone import codes

TRIAL_SEQUENCE = "loopwatch-test"


def send_trial(ntfy: Ntfy, access: NtfyAccess, files: PhoneFiles) -> None:
    code = codes.new_code()
    title = f"loopwatch on {machine_name()}: test alert"
    body = "Alerts reach you here. Tap the button to see that your answers get back."
    files.begin_trial(codes.hashed(code))
    try:
        ntfy.publish(access, TRIAL_SEQUENCE, title, body, "normal", [CodedButton("it works", code)])
    except NtfyFailed:
        files.end_trial()
        raise
    files.summon_listener()
