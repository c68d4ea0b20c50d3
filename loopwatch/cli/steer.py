"""Commands that steer a run without answering it."""

import time
from typing import Annotated

import typer

from loopwatch.base import units
from loopwatch.cli.common import Anyway, ItemName, RunName, Yes, agreed, find_run, item_meant, send
from loopwatch.cli.output import say
from loopwatch.client.run_client import new_request_id
from loopwatch.config.table import SettingsTable
from loopwatch.core.model import commands
from loopwatch.views import summary

Laps = Annotated[str | None, typer.Option("--laps", metavar="N", help="This many more laps.")]
Cost = Annotated[str | None, typer.Option("--cost", metavar="USD", help="This many more dollars.")]
Time = Annotated[str | None, typer.Option("--time", metavar="1h", help="This much more time.")]
TokensOption = Annotated[str | None, typer.Option("--tokens", metavar="2M", help="This many more tokens.")]
Until = Annotated[str | None, typer.Option("--until", metavar="07:00", help="A new hour to end at.")]


def more_from(
    laps: str | None, cost: str | None, time_: str | None, tokens: str | None, until: str | None
) -> commands.More:
    given = {"laps": laps, "cost": cost, "time": time_, "tokens": tokens, "until": until}
    table = SettingsTable(
        {name: value for name, value in given.items() if value is not None}, "Cannot add", "--"
    )
    return commands.More(
        laps=table.get("laps", units.read_count, None),
        seconds=table.get("time", units.read_duration, None),
        cost=table.get("cost", units.read_money, None),
        tokens=table.get("tokens", units.read_count, None),
        until=table.get("until", lambda value: units.read_until(value, time.time()), None),
    )


def pause(run: RunName = None) -> None:
    """Pause the loop, once the running lap has ended and been checked."""
    client = find_run(run)
    send(client, commands.Pause())
    say(f"{client.run.name} will start no other lap until `loopwatch resume`.")


def resume(run: RunName = None, anyway: Anyway = False) -> None:
    """Go on after a pause or an interruption, or stop waiting for a rate limit and try now."""
    client = find_run(run)
    if not (client.run.status == "queued" and client.host.release_run(client.id)):
        send(client, commands.Resume(), anyway)
    say(f"Resumed {client.run.name}. ", (f"Watch it with `loopwatch attach {client.run.address}`.", "dim"))


def extend(
    run: RunName = None,
    laps: Laps = None,
    cost: Cost = None,
    time_: Time = None,
    tokens: TokensOption = None,
    until: Until = None,
) -> None:
    """Add to a run's budget."""
    more = more_from(laps, cost, time_, tokens, until)
    client = find_run(run)
    send(client, commands.Extend(more))
    say(f"Limits: {summary.limits(client.run, time.time())}")
    if client.run.escalation:
        say(("The run is still waiting; `loopwatch retry` sends it on.", "dim"))


def cut(
    run: RunName = None,
    message: Annotated[
        str | None, typer.Option("--message", "-m", help="A hint for the agent, in its next prompt.")
    ] = None,
    item: ItemName = None,
) -> None:
    """End the running lap now. Its work is checked, and the loop goes on."""
    from loopwatch.views.advice import after_a_cut

    client = find_run(run)
    outlook = after_a_cut(client.run)
    several = item is None and len(client.run.crew.working) > 1
    send(client, commands.CutLap(message, item_meant(client, item)))
    which = "Every worker's lap" if several else "The lap"
    say(f"{which} is being cut short. {outlook}")


def reload(run: RunName = None, yes: Yes = False) -> None:
    """Take up an edited loopwatch.toml, prompt file or oracle, and record what got weaker."""
    client = find_run(run)
    weaker = client.host.preview_reload(client.id)
    for sentence in weaker:
        say(("Weaker: ", "warn"), sentence)
    if weaker and not agreed("Reload all the same?", yes):
        raise typer.Abort
    client.host.apply_reload(client.id, new_request_id(), weaker)
    client.settle()
    say("Reloaded." if weaker else "Reloaded. Nothing got weaker.")


def rewind(
    run: RunName = None,
    lap: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="0 is the baseline. By default, the last verified.")
    ] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take back the last rewind or rollback, or the rollback of --lap.")
    ] = False,
    anyway: Anyway = False,
) -> None:
    """Put the files back as a lap left them. Nothing is lost."""
    from loopwatch.core.rules import taking_back, verdicts
    from loopwatch.views import notice_text

    client = find_run(run)
    goal = verdicts.rewind_goal(client.run, lap)
    rollback = taking_back.to_undo(client.run, lap)
    told = len(client.run.notices)
    send(client, commands.UndoRewind(lap) if undo else commands.Rewind(lap), anyway)
    if client.run.trees.restore_problem:
        say((client.run.trees.restore_problem, "warn"))
    for notice in client.run.notices[told:]:
        say((f"{notice.text} {notice.advice}", "warn"))
    if undo and rollback:
        taken = notice_text.taken_back(rollback)
        say(f"Undid the rollback after lap {rollback.lap}, which took back {taken}.")
    elif undo:
        say("The rewind is undone.")
    else:
        where = f"lap {goal.number}" if goal else "the baseline"
        say(f"The files are as they were at {where}. `loopwatch rewind --undo` brings back what was there.")
