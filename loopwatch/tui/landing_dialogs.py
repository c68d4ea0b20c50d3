"""Landing from the screen: choose where the work goes, agree to a push, and go on after a refusal."""

import asyncio
import time
from functools import partial

from msgspec.structs import replace
from rich.text import Text
from textual.worker import Worker

from loopwatch.client.run_client import RunClient
from loopwatch.core.model import commands
from loopwatch.core.model.landing import Destination, LandingRefusal, LandingWish
from loopwatch.core.rules import budget
from loopwatch.core.rules.on_the_target import why_not_catch_up
from loopwatch.core.state.run import ACCEPTED
from loopwatch.host.values import LandingReport
from loopwatch.tui.background import ask_in_background, ask_soon
from loopwatch.tui.chooser import Choice, Chooser
from loopwatch.tui.dialogs import Dialog, paragraphs
from loopwatch.tui.forms import Field, Form
from loopwatch.tui.screen_app import ScreenApp
from loopwatch.tui.words import Part, line
from loopwatch.views import landing_text as words
from loopwatch.views.event_lines import Line

_STYLES = {"good": "success", "warn": "warning", "dim": "muted"}
_LOOK_SECONDS = 0.2
_STEP_SECONDS = 1
_MOST_QUOTED_LINES = 12


class LandingErrand:
    def __init__(self, app: ScreenApp, client: RunClient) -> None:
        self.app = app
        self.client = client
        self.verified_part = client.run.status not in ACCEPTED
        self._steps: Worker[None]

    async def offer(self) -> None:
        """It waits for the host, so that an Enter typed straight after the key reaches the choice."""
        options = await ask_soon(partial(self.client.host.read_landing_options, self.client.id))
        into = options.current_branch
        moved = self.client.state.target_moved
        merging = (
            f"Into {into}; a conflict or a red check changes nothing" if into else "No branch is checked out"
        )
        choices = [
            Choice("merge", partial(self._begin, "merged"), merging, available=into is not None),
            Choice(
                "open a pull request",
                partial(self._begin, "pull_request"),
                options.why_no_push or "Shows its text, and asks before it pushes",
                available=not options.why_no_push,
            ),
            Choice("make a branch", partial(self._begin, "branch"), "No file changes"),
        ]
        if moved and not why_not_catch_up(self.client.run):
            note = f"{words.target_moved(moved)}; bring that into the run"
            choices.append(Choice("catch up first", partial(self._catch_up, moved.branch, None), note))
        what = "the verified laps of " if self.verified_part else ""
        await self.app.push_screen(Chooser(f"Land {what}{self.client.run.name}", choices))

    def _begin(self, to: Destination) -> None:
        self._land(LandingWish(to, verified_part=self.verified_part))

    def _land(self, wish: LandingWish) -> None:
        self.app.notify("Landing…", timeout=2)
        self._steps = self.app.run_worker(self._show_steps())
        call = partial(self.client.host.land_run, self.client.id, wish)
        ask_in_background(self.app, call, partial(self._heard, wish), self._failed, latest_only=False)

    async def _show_steps(self) -> None:
        shown = ""
        while True:
            await asyncio.sleep(_STEP_SECONDS)
            if self.client.state.landing_step not in ("", shown):
                shown = self.client.state.landing_step
                self.app.notify(f"{shown}…", title=f"Landing {self.client.run.name}")

    def _heard(self, wish: LandingWish, report: LandingReport) -> None:
        self._steps.cancel()
        notes = list(map(_styled, report.notes))
        if report.refusal:
            self._refused(wish, report.refusal)
        elif report.question:
            text = ["", report.title, *report.text.split("\n")] if report.text else []
            rows = paragraphs(line((report.question, "bold")), "", *notes, *text)
            title, verb = (
                ("Open a pull request?", "push") if report.text else ("Merge it unmeasured?", "merge")
            )
            agree = partial(self._land, replace(wish, agreed=report.commit))
            self._show(Dialog(title, rows, verb, agree), "Nothing was changed. Land again to be asked.")
        else:
            outcome = list(map(_styled, report.outcome))
            self._show(
                Dialog(f"Landed {self.client.run.name}", paragraphs(*outcome, *notes)), outcome[0].plain
            )

    def _refused(self, wish: LandingWish, refusal: LandingRefusal) -> None:
        title = f"{self.client.run.name} was not landed"
        quoted = refusal.words.split("\n")[-_MOST_QUOTED_LINES:]
        texts: list[Text | str] = [line((refusal.why, "warning")), "Nothing was changed."]
        if refusal.words:
            texts += ["", *(line((said, "muted")) for said in quoted)]
        texts += [part for advice in words.other_ways_on(refusal) for part in ("", advice)]
        if refusal.obstacle == "message":
            field = Field("message", "for the commit", refusal.subject, prose=True)
            again = lambda typed: self._land(replace(wish, message=typed["message"]))  # noqa: E731
            dialog: Dialog = Form(title, paragraphs(*texts), "land", [field], again)
        elif refusal.onto:
            texts += ["", f"{words.what_catching_up_does(refusal)} The landing comes back when that is done."]
            dialog = Dialog(
                title, paragraphs(*texts), "catch up", partial(self._catch_up, refusal.onto, wish)
            )
        else:
            dialog = Dialog(title, paragraphs(*texts))
        self._show(dialog, refusal.why)

    def _catch_up(self, branch: str, wish: LandingWish | None) -> None:
        run = self.client.run
        more = replace(budget.needed(run, time.time()), laps=None)
        self.app.send(self.client, commands.RetryOnto(branch, more=more))
        group = f"landing {self.client.id}"
        self.app.run_worker(self._come_back(len(run.laps), wish), group=group, exclusive=True)

    async def _come_back(self, laps: int, wish: LandingWish | None) -> None:
        """It asks again: the agent has written code that the person has not seen, and they may have gone."""
        while len(self.client.run.laps) <= laps or self.client.run.status not in (*ACCEPTED, "stopped"):
            await asyncio.sleep(_LOOK_SECONDS)
        if self.client.run.status == "stopped":
            return
        name = self.client.run.name
        self.verified_part = False
        if self.app.screen is not self.app.dashboard:
            self.app.notify(f"{name} has caught up, and is ready to land.", timeout=15)
        elif wish is None:
            await self.offer()
        else:
            rows = paragraphs(
                line((f"{name} has caught up, and is {self.client.run.status} again.", "success"))
            )
            again = partial(self._land, replace(wish, agreed=None, verified_part=False))
            await self.app.push_screen(Dialog(f"Land {name}?", rows, words.VERBS[wish.to], again))

    def _failed(self, why: str) -> None:
        self._steps.cancel()
        self._show(Dialog(f"{self.client.run.name} was not landed", paragraphs(why)), why)

    def _show(self, dialog: Dialog, in_brief: str) -> None:
        if self.app.screen is self.app.dashboard:
            self.app.push_screen(dialog)
        else:
            self.app.notify(in_brief, timeout=15)  # A box now could take an Enter meant for another.


def _styled(note: Line) -> Text:
    parts: list[Part] = []
    for part in note:
        parts.append(part if isinstance(part, str) else (part[0], _STYLES.get(part[1], "none")))
    return line(*parts)
