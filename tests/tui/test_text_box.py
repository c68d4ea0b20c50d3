"""The box for prose takes several lines, a paste, and what an editor wrote."""

import contextlib

import pytest
from textual import events

from tests.tui.driving import SMALL, launch, screen

SPENT = "[gate]\ndone = 'test -e fixed'\n[budget]\nlaps = 1\n"


@pytest.mark.slow
async def test_lines_a_paste_and_an_editors_text_all_reach_the_agent(inside_project, monkeypatch):
    project = inside_project
    monkeypatch.delenv("VISUAL", raising=False)
    handle = launch(project, "echo $LAP > work; [ $LAP = 1 ] || touch fixed", SPENT, until="waiting")
    async with screen(handle, SMALL) as person:
        monkeypatch.setattr(person.app, "suspend", contextlib.nullcontext)
        await person.type("rtyped")
        await person.sees("ctrl+j  new line", "ctrl+g  editor")
        await person.press("ctrl+j")
        person.app.post_message(events.Paste("pasted\r\x1b[31min red\x1b[0m\r\n"))
        await person.type("after")
        await person.sees("typed", "pasted", "in red", "after")

        monkeypatch.setenv("EDITOR", "no-such-editor")
        await person.press("ctrl+g")
        await person.is_told("was not found")
        # Vim's :cq is how people say that they changed their mind.
        monkeypatch.setenv("EDITOR", """sh -c 'echo abandoned > "$0"; exit 1'""")
        await person.press("ctrl+g")
        monkeypatch.setenv("EDITOR", """sh -c 'printf "\\nedited\\n" >> "$0"'""")
        await person.press("ctrl+g", "enter")
        await person.sees("✓ done")
    prompt = project.prompts("shop")[1]
    assert "typed\npasted\nin red\nafter\nedited" in prompt.replace("\n  ", "\n")
    assert "abandoned" not in prompt
