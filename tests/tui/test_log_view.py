import contextlib
import random
import threading

import pytest
from rich.text import Text
from textual.app import App

from loopwatch.client.local import LocalHost
from loopwatch.client.run_client import RunClient
from loopwatch.host import log_file
from loopwatch.host.log_file import BLOCK_BYTES, LogFile
from loopwatch.host.values import LogName, RunState
from loopwatch.tui.log_view import LogView
from loopwatch.tui.words import wrap
from loopwatch.views.changed_text import marked_lines


class OneLog(App):
    def compose(self):
        yield LogView()


@pytest.fixture
def path(inside_project):
    """The log of the first lap of a run, of which nothing else is needed."""
    inside_project.write("runs/a1/journal.jsonl", "", under=inside_project.home)
    return inside_project.write("runs/a1/laps/0001/raw.log", "", under=inside_project.home)


@contextlib.asynccontextmanager
async def viewing(size, host=None):
    async with OneLog().run_test(size=size) as pilot:
        view = pilot.app.query_one(LogView)
        view.show(RunClient(host or LocalHost(), RunState("a1", "", None)), LogName(1))
        yield pilot, view


async def text_of(view):
    await view.workers.wait_for_complete()
    return view.text


@pytest.mark.parametrize("seed", range(6))
def test_lines_are_the_same_from_either_end_and_lose_no_character(tmp_path, seed):
    chance = random.Random(seed)
    lengths = (0, 1, 80, BLOCK_BYTES - 1, BLOCK_BYTES, 5 * BLOCK_BYTES)
    text = "\n".join(chance.choice("aé漢😀") * chance.choice(lengths) for _ in range(25))
    (path := tmp_path / "log").write_text(text)
    log = LogFile(path)
    lines = list(log.forwards(0))
    assert "".join(line.content.decode() for line in lines) == text
    assert list(log.backwards(log.size)) == lines[::-1]
    for line in chance.sample(lines, 10):
        assert next(log.forwards(chance.randrange(line.start, line.end))) == line


@pytest.mark.parametrize("text", ["word " * 50, "漢字" * 70, "x" * 200, " " * 90 + "y", "a\u0301" * 90])
@pytest.mark.parametrize("width", [2, 7, 40])
def test_wrapping_fits_and_keeps_every_character(text, width):
    rows = wrap(Text(text), width, 0)
    assert max(row.cell_len for row in rows) <= width
    assert "".join(row.plain for row in rows).replace(" ", "") == text.replace(" ", "")


async def test_it_follows_only_from_the_bottom(path):
    path.write_text("".join(f"line {n}\n" for n in range(100)))

    async def last_line_after(text):
        await text_of(view)
        with path.open("a") as file:
            file.write(text)
        view.poll()
        return (await text_of(view)).split("\n")[-1]

    async with viewing((40, 5)) as (pilot, view):
        assert await last_line_after("line 100\n") == "line 100"
        await pilot.press("k")
        assert await last_line_after("line 101\n") == "line 99"
        await pilot.press("g", "j")
        assert (await text_of(view)).split("\n")[0] == "line 1"
        await pilot.press("G")
        assert await last_line_after("line 102") == "line 102"
        path.write_text("short\n")
        view.poll()
        assert await text_of(view) == "short"


async def test_no_move_is_lost_while_the_host_is_slow(path):
    path.write_text("".join(f"line {n}\n" for n in range(1000)))
    host, answering = LocalHost(), threading.Event()
    carry = host.carry
    host.carry = lambda call: answering.wait(30) and carry(call)
    async with viewing((40, 5), host) as (_, view):
        for rows in (-300, 7, -2):
            view.move(rows)
        answering.set()
        assert (await text_of(view)).split("\n")[0] == f"line {995 - 295}"


async def test_colour_is_kept_and_every_other_code_is_dropped(path):
    hostile = (
        b"\x1b[31mred\x1b[0m [/bold] \xff\x00\x1b]0;title\x07\x1b]52;c;eA==\x07\x1b[2J\x9b!\n10%\r100%\n"
    )
    path.write_bytes(hostile)
    async with viewing((40, 5)) as (_, view):
        assert await text_of(view) == "red [/bold] \ufffd\ufffd!\n100%"
        assert next(iter(view.render_line(0))).style.color.number == 1


async def test_a_gigabyte_on_one_line_is_drawn_from_a_few_reads(path, monkeypatch):
    with path.open("wb") as file:
        file.seek(10**9)
        file.write(b"x" * 9000 + b"\nthe end\n")
    counts, read = [], LogFile._read
    monkeypatch.setattr(LogFile, "_read", lambda log, at, count: counts.append(count) or read(log, at, count))
    async with viewing((80, 24)) as (pilot, view):
        assert (await text_of(view)).endswith("xxx\nthe end")
        await pilot.press("g", "pagedown", "G", "pageup")
        await text_of(view)
    assert 0 < sum(counts) < 10**7


def test_search_goes_round_all_logs_both_ways_and_across_pieces(tmp_path):
    edge = log_file.PIECE_BYTES - 3
    logs = [tmp_path / name for name in "abc"]
    logs[0].write_bytes(b"." * edge + b"Needle needle")
    logs[2].write_bytes(b"NEEDLE")

    def find(text, start, backwards=False, cancelled=lambda: False):
        return log_file.find(logs, text, start, backwards=backwards, cancelled=cancelled)

    assert find("needle", (0, 0)) == (0, edge)
    assert find("needle", (0, edge + 1)) == (0, edge + 7)
    assert find("needle", (0, edge + 8)) == (2, 0)
    assert find("Needle", (0, edge + 1)) == (0, edge)
    assert find("needle", (0, edge + 7), backwards=True) == (0, edge)
    assert find("needle", (0, edge), backwards=True) == (2, 0)
    assert find("thread", (0, 0)) is None
    assert find("needle", (0, 0), cancelled=lambda: True) is None


def test_changes_are_marked_in_short_and_long_notes():
    assert marked_lines("a\nb\nc", "a\nB\nc") == [(" ", "a"), ("-", "b"), ("+", "B"), (" ", "c")]
    assert marked_lines(None, "a") == [(" ", "a")]
    middle = "".join(f"{n}\n" for n in range(20_000))
    marked = marked_lines(middle, f"first\n{middle}last")
    assert [text for mark, text in marked if mark != " "] == ["first", "last"]
