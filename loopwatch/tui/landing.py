"""Landing from the screen: choose where the work goes, and for a push, agree to it first."""

from functools import partial

from rich.text import Text

from loopwatch.client.run_client import RunClient
from loopwatch.core.model.landing import Destination
from loopwatch.core.state.run import ACCEPTED
from loopwatch.host.values import LandingOptions, LandingReport
from loopwatch.tui.background import ask_in_background, ask_soon
from loopwatch.tui.chooser import Choice, Chooser
from loopwatch.tui.dialogs import Dialog, paragraphs
from loopwatch.tui.screen_app import ScreenApp
from loopwatch.tui.words import Part, line
from loopwatch.views.landing import push_question
from loopwatch.views.narration import Line

_STYLES = {"good": "success", "warn": "warning", "dim": "muted"}


class LandingErrand:
    def __init__(self, app: ScreenApp, client: RunClient) -> None:
        self.app, self.client = app, client
        self.verified_part = client.run.status not in ACCEPTED

    async def offer(self) -> None:
        """It waits for the host, so that an Enter typed straight after the key reaches the choice."""
        options = await ask_soon(partial(self.client.host.read_landing_options, self.client.id))
        into = options.current_branch
        choices = [
            Choice(
                "merge",
                partial(self._land, "merged"),
                f"Into {into}; a conflict changes nothing" if into else "No branch is checked out",
                available=into is not None,
            ),
            Choice(
                "open a pull request",
                partial(self._prepare_push, options),
                options.why_no_push or "Shows its text, and asks before it pushes",
                available=options.push_target is not None,
            ),
            Choice("make a branch", partial(self._land, "branch"), f"{options.branch}; no file changes"),
        ]
        what = "the verified laps of " if self.verified_part else ""
        await self.app.push_screen(Chooser(f"Land {what}{self.client.run.name}", choices))

    def _call(self, to: Destination) -> partial[LandingReport]:
        return partial(self.client.host.land_run, self.client.id, verified_part=self.verified_part, to=to)

    def _land(self, to: Destination) -> None:
        self.app.notify("Landing…", timeout=2)
        ask_in_background(self.app, self._call(to), self._landed, self._failed, latest_only=False)

    def _prepare_push(self, options: LandingOptions) -> None:
        if options.push_target is None:
            self._failed(options.why_no_push)
            return
        question = push_question(options.branch, options.push_target)

        def ask(report: LandingReport) -> None:
            notes = map(_styled, report.notes)
            rows = paragraphs(
                line((question, "bold")), "", *notes, "", report.title, *report.text.split("\n")
            )
            self._show(Dialog("Open a pull request?", rows, "push", partial(self._land, "pull_request")))

        ask_in_background(self.app, self._call("branch"), ask, self._failed, latest_only=False)

    def _landed(self, report: LandingReport) -> None:
        rows = paragraphs(*map(_styled, report.notes))
        self._show(Dialog(f"Landed {self.client.run.name}", rows), _styled(report.notes[0]).plain)

    def _failed(self, why: str) -> None:
        self._show(Dialog(f"{self.client.run.name} was not landed", paragraphs(why)), why)

    def _show(self, dialog: Dialog, in_brief: str = "Nothing was pushed. Land again to be asked.") -> None:
        if self.app.screen is self.app.dashboard:
            self.app.push_screen(dialog)
        else:
            self.app.notify(in_brief, timeout=15)  # A box now could take an Enter meant for another.


def _styled(note: Line) -> Text:
    parts: list[Part] = []
    for part in note:
        parts.append(part if isinstance(part, str) else (part[0], _STYLES.get(part[1], "none")))
    return line(*parts)
