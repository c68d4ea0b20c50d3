"""Looks at the folder that this process is in."""

import os
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.client.calls import projects as calls
from loopwatch.host import project
from loopwatch.host.local import LocalHost, serves
from loopwatch.host.serving.starting import settings_file
from loopwatch.views.doctor import HealthCheck


def _chosen_folder(typed: str) -> Path:
    folder = Path(os.path.expanduser(typed))
    if not os.path.isdir(folder):
        raise BadInput(f"There is no folder {typed}. Give the project's folder.")
    return folder.resolve()


@serves
def propose_loop(host: LocalHost, call: calls.ProposeLoop) -> calls.ProposedLoop:
    folder = _chosen_folder(call.folder)
    if project.has_settings(folder):
        return calls.ProposedLoop(str(folder), project.saved_draft(folder), True, "")
    draft = project.draft_for(folder)
    return calls.ProposedLoop(str(folder), draft, False, project.describe(folder, draft))


@serves
def start_draft(host: LocalHost, call: calls.StartDraft) -> str:
    return project.launch(_chosen_folder(call.folder), call.draft, save=call.save)[0].run.id


@serves
def write_settings(host: LocalHost, call: calls.WriteSettings) -> calls.WrittenSettings:
    folder = Path.cwd()
    draft = project.draft_for(folder, call.goal, call.agent, call.command)
    path = project.write_settings(folder, draft)
    text = path.read_text(encoding="utf-8")
    return calls.WrittenSettings(draft, project.describe(folder, draft), path.name, text)


@serves
def try_gate(host: LocalHost, call: calls.TryGate) -> calls.Trial:
    from loopwatch.host.gate_trial import gate_settings, measure_now

    settings = gate_settings(Path.cwd(), settings_file(call.choice), call.choice.flags, call.choice.only)
    return measure_now(settings, Path.cwd())


@serves
def examine(host: LocalHost, call: calls.Examine) -> list[HealthCheck]:
    from loopwatch.host import doctor

    return doctor.examine(Path.cwd(), send_alert=call.send_alert)
