"""The dashboard, on real runs."""

import json
import os
import signal

import pytest

from tests.tui.driving import DONE, SMALL, launch, screen

NOTES = 'echo "said in lap $LAP"; echo "- note $LAP" >> STATE.md; echo $LAP > work; '


async def test_the_baseline_the_lap_and_the_gate_are_each_shown_as_they_run(inside_project):
    project = inside_project
    wait = 'n=$(cat work || echo 0); echo checking $n; until [ -e "$OUT/gate$n" ]; do sleep 0.02; done; false'
    async with screen(launch(project, NOTES + "await lap$LAP", f"[gate]\ndone = '{wait}'\n")) as person:
        await person.sees("Baseline · gate", "Limits", "not known until the baseline", "checking 0")
        await person.press("h")  # There is no earlier lap to choose.
        project.release("gate0")
        await person.sees(
            "Lap 1 · output", "said in lap 1", "+ - note 1", "quiet", "cpu", " MB", "no sandbox"
        )
        assert "unknown" in person.pane("budget")
        assert "$0" not in person.text
        project.release("lap1")
        await person.sees("Lap 1 · gate", "checking 1", "● measuring")
        project.release("gate1")
        await person.sees("Lap 2 · output", "✗ failed", "1 unread line in 1 file", "the lap limit at ")


@pytest.mark.slow
async def test_an_earlier_lap_fills_every_pane_and_search_crosses_laps(inside_project):
    project = inside_project
    handle = launch(project, NOTES + "seq 200; [ $LAP != 3 ] || await end")
    project.reached("end")
    async with screen(handle) as person:
        await person.press("h", "h")
        await person.sees("Lap 1 · output", "after lap 1", "1/20", "+ - note 1")
        assert "note 2" not in person.text
        await person.press("escape")
        await person.sees("Lap 3 · output", "+ - note 3")
        await person.type("/said in\n")
        await person.sees("said in lap 1", pane="output")
        for key, lap in ("n2", "n3", "N2"):
            await person.press(key)
            await person.sees(f"said in lap {lap}", pane="output")
        await person.press("y")
        assert person.app.clipboard.startswith("said in lap 2\n1\n2\n")
        await person.press("slash")
        await person.type("nowhere\n")
        await person.is_told('No lap\'s output has "nowhere"')
        await person.click("baseline")
        await person.sees("Done means")
        await person.press("3", "z")
        await person.sees_no("agent said")


async def test_a_new_lap_leaves_a_person_where_they_scrolled_to(inside_project):
    async with screen(launch(inside_project, NOTES + "seq 200; await lap$LAP")) as person:
        await person.sees("200", pane="output")
        await person.press("g")
        inside_project.release("lap1")
        await person.sees("lap 2", "Lap 1 · output", "said in lap 1", "scrolled back")


@pytest.mark.slow
async def test_a_loop_is_steered_from_the_keys(inside_project):
    project = inside_project
    async with screen(launch(project, NOTES + "await lap$LAP"), SMALL) as person:
        await person.sees("said in lap 1")
        await person.type("+5\n")
        await person.sees("0/25")
        await person.press("p")
        await person.sees("It will pause after the gate.")
        await person.type("xtry less\n")
        await person.sees("‖ paused", "(cut)", "» for the next lap try less")
        await person.type(":resu\n")
        await person.sees("said in lap 2", "» delivered try less")
        os.kill(project.status()["pid"], signal.SIGKILL)
        await person.sees("! interrupted", "p resume")


async def test_a_block_shows_its_message_and_a_countdown_and_can_be_tried_now(inside_project):
    script = "[ $CALL = 1 ] && echo 'Tea break' || touch fixed"
    handle = launch(inside_project, script, f"blocked = {{ quota = ['Tea break'] }}\n{DONE}", until="blocked")
    async with screen(handle, SMALL) as person:
        await person.sees("◔ blocked", "It said: Tea break", "in 4m5")
        await person.press("t")
        await person.sees("✓ done")


async def test_edited_settings_are_flagged_and_reload_shows_what_gets_weaker(inside_project):
    project = inside_project
    async with screen(launch(project, "await end", f"{DONE}protect = ['keys/']\n")) as person:
        await person.sees("Lap 1")
        project.write("loopwatch.toml", project.read("loopwatch.toml").replace("protect", "# protect"))
        await person.sees("settings edited, not in force")
        await person.press("L")
        await person.sees("The gate gets weaker", "keys/")
        await person.press("enter")
        await person.sees_no("settings edited")
    assert project.handle().run.settings.gate.protect == ()


async def test_hostile_text_stays_text_everywhere(inside_project):
    project = inside_project
    project.write("STATE.md", "a line of the notes [/x]\n" * 13_000)
    evil = r"[/bold] [@click=app.quit]x \033]0;owned\007\033]52;c;eA==\007\033[2J\377\000"
    name = r"$(printf '[b]\033[2J')"
    script = f"""await go; printf '{evil} %s\\n' $LAP | tee -a STATE.md "{name}"; claim"""
    settings = "[gate]\nchecks = ['true [/c]']\nscope = ['src/']\n"
    async with screen(launch(project, script, settings)) as person:
        await person.press("1")
        project.release("go")
        await person.is_told("shop needs you")
        await person.sees("Swollen", "325.", "+ [/bold] [@click=app.quit]x", "▌[b]")
        for keys in ([], ["A"], ["escape", "colon"], ["escape", "3", "escape"], ["i"]):
            await person.press(*keys)
            assert all(each.isprintable() or each == "\n" for each in person.text + person.toasts)
            assert "owned" not in person.text


@pytest.mark.slow
async def test_runs_appear_and_a_damaged_one_hides_no_other(inside_project):
    project = inside_project
    project.write("runs/broken/journal.jsonl", "not json\n", under=project.home)
    async with screen() as person:
        await person.sees("No loops yet", "Watch the demo", "Run broken cannot be read")
        launch(project, "touch fixed", name="first")
        await person.sees("first  ✓ done", "1 damaged run")
        launch(project, "true", "[gate]\ndone = 'false'\n", name="second")
        await person.is_told("second needs you")
        await person.sees("first  ✓ done", "1 loop needs you")
        await person.press("enter")
        await person.sees("second needs you · stuck")
        await person.press("1", "j", "enter")
        await person.sees("first  ✓ done")
        assert person.app.view.pane == "output"


@pytest.mark.slow
async def test_estimates_notional_dollars_the_allowance_and_advisory_verdicts_are_marked(inside_project):
    limits = {
        "type": "rate_limit_event",
        "rate_limit_info": {"rateLimitType": "five_hour", "utilization": 0.42},
    }
    reply = {"type": "assistant", "message": {"id": "1", "model": "m", "usage": {"input_tokens": 2_000_000}}}
    script = f"echo '{json.dumps(limits)}'; echo '{json.dumps(reply)}'; await go; touch fixed"
    settings = f"name = 'claude'\nprices = {{ m = {{ input = 1, output = 1 }} }}\n{DONE}"
    async with screen(launch(inside_project, script, settings)) as person:
        await person.sees("~$2.00", "notional", "estimate", "42% used", pane="budget")
        inside_project.release("go")
        await person.sees("✓ done")
        person.app.view.lap.advisory = True
        await person.press("4")
        await person.sees("verified (advisory)")


@pytest.mark.slow
async def test_the_plan_tells_each_standing_apart_in_words(inside_project):
    project = inside_project
    titles = ("easy", "proven (done: `test -e proof`)", "hard", "shaky", "dropped")
    project.write("PLAN.md", "".join(f"- [ ] {title}\n" for title in titles))
    script = """
        echo $LAP > work
        case $LAP in
          1) sed -i.bak 's/ ] easy/x] easy/; /dropped/d' PLAN.md; echo '- [ ] extra' >> PLAN.md ;;
          2) touch proof; sed -i.bak 's/ ] proven/x] proven/' PLAN.md ;;
          6) touch red; sed -i.bak 's/ ] shaky/x] shaky/' PLAN.md ;;
          *) touch red ;;
        esac
    """
    settings = "[gate]\nchecks = ['! test -e red']\n[budget]\nlaps = 6\n"
    handle = launch(project, script, settings, top="plan = 'PLAN.md'", until="waiting")
    async with screen(handle, SMALL) as person:
        await person.press("6")
        await person.sees(
            "verified  easy", "confirmed proven", "parked    hard", "claimed   shaky", pane="plan"
        )
        await person.sees("added in lap 1", "removed from the file, still open", pane="plan")


@pytest.mark.slow
async def test_each_page_opens_from_its_key_and_the_night_is_told_on_opening(inside_project):
    launch(inside_project, NOTES + "touch fixed", until="done")
    async with screen(away=True) as person:
        await person.sees("While you were away")
        await person.press("enter")
        pages = {"w": "WhyPage", "d": "DiffPage", "u": "DiffPage", "o": "LapPage", "$": "SpendPage"}
        for key, page in (pages | {"n": "NewLoopPage"}).items():
            await person.type(key)
            await person.until(lambda page=page: type(person.app.screen).__name__ == page, page)
            await person.press("escape")
            await person.sees("agent said")
    async with screen(away=True) as person:
        assert person.app.screen is person.app.dashboard


@pytest.mark.slow
async def test_the_empty_screen_starts_the_demo_and_its_raw_stream_is_a_key_away(inside_project, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(inside_project.outside))
    async with screen(size=SMALL) as person:
        await person.press("D")
        await person.sees("▸ Bash cat charge.py", "~$")
        await person.press("v")
        await person.sees("raw stream", '"type"')
