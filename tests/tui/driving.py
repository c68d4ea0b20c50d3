"""Real runs, and the screen on them, driven as a person would."""

import asyncio
import contextlib
import os
import time

from textual import events
from textual.keys import _character_to_key

from loopwatch.client import preferences
from loopwatch.host.loops import load_loops
from loopwatch.host.start import start
from loopwatch.tui.app import LoopwatchApp
from tests.support.far_host import far_host

WIDE, SMALL = (160, 45), (80, 24)
UPDATING = bool(os.environ.get("LOOPWATCH_UPDATE_SNAPSHOTS"))
DONE = "[gate]\ndone = 'test -e fixed'\n"


def launch(project, script, settings=DONE, *, name="shop", top="", until=None):
    """`top` holds keys that must come before any table of loopwatch.toml."""
    head = f"name = '{name}'\ngoal = 'Make it work'\nsandbox = 'off'\n{top}\n"
    notify = "" if "notify" in top else "notify = { desktop = false }\n"
    project.write(
        "loopwatch.toml", f'{head}{notify}[agent]\ncommand = "{project.agent(script, name)}"\n{settings}'
    )
    handle = start(load_loops(project.tree, None, {}))[0]
    if until:
        project.wait_for(until, name)
    return handle


class Person:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.bells = 0
        self.app.bell = self._hear

    def _hear(self):
        self.bells += 1

    @property
    def text(self):
        strips = self.app.screen._compositor.render_strips()
        return "\n".join(strip.text.rstrip() for strip in strips)

    def pane(self, name):
        pane = self.app.dashboard.panes[name]
        return pane.text if pane.display else ""

    @property
    def toasts(self):
        return " ".join(f"{each.title} {each.message}" for each in self.app._notifications)

    async def until(self, condition, what=""):
        deadline = time.monotonic() + 30
        while not condition():
            assert self.app.failure is None, self.app.failure
            assert time.monotonic() < deadline, f"Gave up waiting for {what}:\n{self.text}\n{self.toasts}"
            await asyncio.sleep(0.04)

    async def sees(self, *texts, pane=None):
        def shown():
            here = self.pane(pane) if pane else self.text
            return all(text in here for text in texts)

        await self.until(shown, texts)

    async def sees_no(self, text):
        await self.until(lambda: text not in self.text, f"no {text}")

    async def is_told(self, text):
        await self.until(lambda: text in self.toasts, text)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def type(self, text):
        """All at once, with no wait for the screen to catch up. A line end is Enter."""
        for character in text:
            key = {"\n": "enter", "\t": "tab"}.get(character) or _character_to_key(character)
            self.app.post_message(events.Key(key, character if character.isprintable() else None))
        await self.pilot.pause()

    async def click(self, text):
        await self.sees(text)
        y, row = next((y, row) for y, row in enumerate(self.text.split("\n")) if text in row)
        await self.pilot.click(offset=(row.index(text), y))


@contextlib.asynccontextmanager
async def screen(handle=None, size=WIDE, *, away=False, **options):
    if not away:
        preferences.mark_seen()
    host = far_host(read_only=options.pop("read_only", False))
    app = LoopwatchApp(handle.run.id if handle else None, host=host, **options)
    async with app.run_test(size=size) as pilot:
        person = Person(pilot)
        await pilot.pause()
        yield person
