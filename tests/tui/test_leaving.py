"""A page is left at the worst moment: its parts are gone, and the host's answer comes before it is."""

import asyncio
import importlib
import itertools
import pkgutil

import pytest

from loopwatch import tui
from loopwatch.base.errors import LoopwatchError
from loopwatch.tui import background
from loopwatch.tui.pages.page import Page
from tests.tui.driving import launch, screen

pytestmark = pytest.mark.slow

# The key that opens a page, and how many answers of the host it waits for in turn.
PAGES = {"d": 2, "o": 1, "w": 1, "n": 1}


@pytest.mark.parametrize("fails", [False, True])
async def test_an_answer_for_a_page_that_is_closing_is_dropped(inside_project, monkeypatch, fails):
    handle = launch(inside_project, "echo 1 > cart.py; claim", "[gate]\nchecks = ['true']\n", until="waiting")
    # A module that was first imported later would keep the stand-in for good.
    for module in pkgutil.walk_packages(tui.__path__, "loopwatch.tui."):
        importlib.import_module(module.name)
    ask_soon = background.ask_soon
    held = []

    def hold_answers_after(passed):
        asked = itertools.count()

        async def ask(call):
            answer = await ask_soon(call)
            if next(asked) >= passed:
                held.append(closing := asyncio.Event())
                await closing.wait()
                if fails:
                    raise LoopwatchError("The host has gone.")
            return answer

        monkeypatch.setattr(background, "ask_soon", ask)

    async def release(page):
        while held:
            held.pop().set()
        await asyncio.sleep(0)  # The answers are taken now, before the page's workers are cancelled.

    monkeypatch.setattr(Page, "on_unmount", release, raising=False)
    async with screen(handle) as person:
        for key, answers in PAGES.items():
            for passed in range(answers):
                hold_answers_after(passed)
                await person.press(key)
                await person.until(lambda: held and isinstance(person.app.screen, Page), key)
                page = person.app.screen
                await person.press("escape")
                await person.until(lambda page=page: not page.is_attached, f"{key} to close")

                assert person.app.failure is None and person.app.screen is person.app.dashboard
