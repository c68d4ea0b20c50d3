"""Checks the way to the phone, and whether an agent could answer in the person's place."""

from collections.abc import Iterator

from loopwatch.base.errors import BadInput
from loopwatch.base.text import listed
from loopwatch.config.user_settings import PhoneSettings, load_user_settings, user_settings_path
from loopwatch.core.state.run import ENDED
from loopwatch.host.local_run import refuse_inside_lap
from loopwatch.host.run_index import LocalBoard
from loopwatch.phone.ntfy import Ntfy, NtfyAccess, NtfyFailed, machine_name
from loopwatch.phone.setting_up import iphone_caution
from loopwatch.process import sandbox
from loopwatch.store.folder import home
from loopwatch.store.phone_folder import PhoneFolder
from loopwatch.views.doctor_findings import HealthCheck

_RISK = "could read config.toml, and with it answer in your place"


def cautions_for_set_up() -> list[str]:
    refuse_inside_lap(home())
    return ways_in()


def ways_in() -> list[str]:
    """Gives a sentence on each way in which an agent could get at the phone's topic."""
    if obstacle := sandbox.probe():
        return [
            f"No sandbox can hide a file here ({obstacle}), so an agent {_RISK}. {sandbox.remedy(obstacle)}"
        ]
    runs = [local_run.run for local_run in LocalBoard().local_runs if local_run.run.status not in ENDED]
    if names := [run.name for run in runs if not run.protection.hides]:
        return [f"With no sandbox that hides it, the agent of {listed(names)} {_RISK}. New runs get one."]
    return []


def examine_phone(send_alert: bool) -> list[HealthCheck]:
    return list(phone_findings(send_alert=send_alert))


def phone_findings(*, send_alert: bool) -> Iterator[HealthCheck]:
    try:
        phone = load_user_settings().phone
    except BadInput:
        return  # The check of the settings says what is wrong.
    if phone is None:
        return
    path = user_settings_path()
    yield _server(phone, send_alert)
    if path.stat().st_mode & 0o044 and path.resolve().parent.stat().st_mode & 0o011:
        detail = f"Other users can read {path}, and with it answer your loops."
        yield HealthCheck("phone", "warning", detail, f"Run `chmod 600 {path}`.")
    for way in ways_in():
        yield HealthCheck("phone", "warning", way)
    folder = PhoneFolder(home())
    if folder.wanted.exists() and not folder.has_listener:
        yield HealthCheck("phone", "problem", "Its listener does not stay alive.", f"See {folder.log}.")


def _server(phone: PhoneSettings, send_alert: bool) -> HealthCheck:
    ntfy = Ntfy(phone)
    try:
        access = ntfy.find_access()
        is_open = ntfy.is_open_to_all()
        if send_alert:
            title = f"loopwatch on {machine_name()}: test alert"
            ntfy.publish(access, "loopwatch-doctor", title, "Alerts reach you here.", "normal")
    except NtfyFailed as failure:
        fix = f"Check `url` under [phone] in {user_settings_path()}, and that the server is running."
        if failure.is_denial:
            fix = "Set `token` under [phone] to that of a user who may read and write the topic."
        return HealthCheck("phone", "problem", f"No alert can go through {phone.server}: {failure}.", fix)
    if not access.can_replace:
        detail = f"{phone.server} is too old to clear an alert, or to tell you of a silent host."
        return HealthCheck("phone", "warning", detail, "Upgrade ntfy on it.")
    return HealthCheck("phone", "ok", _in_order(phone, access, is_open, send_alert))


def _in_order(phone: PhoneSettings, access: NtfyAccess, is_open: bool, sent: bool) -> str:
    sentences = [f"{phone.server} takes alerts and answers."]
    if is_open:
        sentences.append("Anyone who knows the topic can read it.")
    if access.buttons_need_token:
        sentences.append("Buttons carry your token.")
    if caution := iphone_caution(phone):
        sentences.append(caution)
    if sent:
        sentences.append("A test alert was sent.")
    return " ".join(sentences)
