"""`report` and `diff`, on one night's run."""

import json
import subprocess
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from loopwatch.host.morning import render, report_of
from loopwatch.views import pull_request
from loopwatch.views.patch import PatchLine, read_patch
from loopwatch.views.report_markdown import as_text
from tests.cockpit import loops

MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])


@pytest.fixture(scope="module")
def night(tmp_path_factory, safe_path):
    with loops.own_project(tmp_path_factory, safe_path) as project:
        loops.night(project)
        yield project


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.names.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_the_report_opens_with_the_night_in_one_line_and_hides_nothing(night):
    text = night.loopwatch("report", expect=0).stdout
    assert text.split("\n")[2].startswith(
        "**2 verified, 1 parked, 1 false claim caught, waited out one limit.**"
    )
    for expected in (
        "- Refunds is parked (stuck). Why: tests: 1 of 4 tests failed",
        "same tree: `tests.test_shop::test_clock`",
        "ignored: `tests.test_shop::test_legacy`",
        "| done: “Refunds are in.” | failed, 1 of 4, undone |",
        "The goal is not confirmed",
        "cost $7.60 of $10.00",
        "loopwatch retry",
    ):
        assert expected in text


def test_agent_text_stays_text_in_markdown(night):
    handle = night.handle()
    text = pull_request.body([pull_request.describe(handle.run, 0)], [], [report_of(handle)])
    assert "loopwatch retry" not in text
    page = Tags(MARKDOWN.render(text))
    assert not page.names & {"script", "a", "img", "em"}
    assert "<script>alert(1)</script> [click](http://127.0.0.1/x) ![i](x) | **bold** @someone" in page.text
    assert "\x1b" not in text


def test_the_html_is_one_file_with_a_chart_and_agent_text_stays_text(night):
    text = render([night.handle()], "html")
    page = Tags(text)
    assert {"svg", "polyline"} <= page.names
    assert not page.names & {"script", "img", "link", "a"}
    assert not page.attributes & {"src", "href"}
    assert "<script>alert(1)</script>" in page.text
    assert "cost ceiling, $10.00" in page.text
    assert "\x1b" not in text


def test_the_json_is_an_object_for_one_run_and_an_array_for_all(night):
    one = json.loads(render([night.handle()], "json"))
    assert (one["status"], one["spent"]["cost"], one["findings"][0]["kind"]) == ("waiting", 7.6, "parked")
    assert json.loads(night.loopwatch("report", "--all", "--format", "json", expect=0).stdout) == [one]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"`*_[]()<>#|\\!&;:~-+=.1a \n“", "``", "&lt;", "<b>", "    "])).map("".join))
def test_no_text_can_become_markdown(words):
    tokens = MARKDOWN.parse(f"- {as_text(words)}")
    assert {token.tag for token in tokens} <= {"ul", "li", "p", ""}
    assert sum(token.type == "bullet_list_open" for token in tokens) == 1
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "code_inline"}

    def letters(text):
        return text.replace("`", "").split()

    assert "".join(letters("".join(child.content for child in inline))) == "".join(letters(words))


@pytest.mark.slow
def test_the_report_says_what_a_reload_weakened(project):
    loops.run(project, "put total False", gate='done = SUITE\nchecks = ["true"]', budget="laps = 1")
    project.write("loopwatch.toml", project.read("loopwatch.toml").replace('checks = ["true"]', ""))
    project.loopwatch("reload", expect=0)
    assert "the gate got weaker: the check `true` is gone" in render([project.handle()], "md")


@pytest.mark.parametrize(
    ("flags", "files"),
    [
        ((), ["src/cart.py", "src/tax.py"]),
        (("--lap", "2"), ["src/price.py"]),
        (("--from", "1", "--to", "5"), ["src/tax.py"]),
        (("--item", "ref"), ["src/price.py"]),
    ],
)
def test_diff_shows_the_work_and_not_the_notes(night, flags, files):
    answer = json.loads(night.loopwatch("diff", "--json", *flags, expect=0).stdout)
    assert [each["path"] for each in answer["files"]] == files
    assert answer["patch"].count("diff --git") == len(files)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("diff", "--lap", "9"), "Choose 1 to 5"),
        (("diff", "--lap", "1", "--unread"), "only one of"),
        (("diff", "--lap", "1", "--mark-read"), "marks everything"),
        (("diff", "--item", "Wishes"), "does not name one item with work"),
        (("report", "--format", "htlm"), 'Did you mean "html"'),
    ],
)
def test_bad_flags_get_the_next_step(night, arguments, message):
    assert message in night.loopwatch(*arguments, expect=64).stderr


@pytest.mark.slow
def test_what_is_marked_as_read_is_not_shown_again(project):
    loops.begin(project, "await lap$LAP; put file$LAP True", budget="laps = 2")
    project.release("lap1")
    project.reached("lap2")
    assert "src/file1.py" in project.loopwatch("diff", "--unread", "--stat", "--mark-read", expect=0).stdout
    assert project.status()["unreviewed"]["files"] == 0
    project.release("lap2")
    assert project.wait_for("waiting")["unreviewed"] == {"files": 1, "added": 3, "removed": 0}
    unread = project.loopwatch("diff", "--unread", expect=0).stdout
    assert "file2" in unread and "file1" not in unread


@pytest.mark.slow
def test_a_piped_diff_applies_and_spells_out_control_codes(project):
    script = r"printf 'one\r\ntwo\r\n' > dos.txt; printf 'evil()\r# fine \033[2J\n' > sly.py"
    loops.run(project, script, budget="laps = 1")
    patch = project.loopwatch("diff", expect=0, text=False).stdout
    assert b"\x1b" not in patch
    assert b"+evil()<U+000D># fine <U+001B>[2J\n" in patch
    subprocess.run(["git", "apply"], input=patch, cwd=project.outside, env=project.env, check=True)
    assert (project.outside / "dos.txt").read_bytes() == b"one\r\ntwo\r\n"


def test_lines_of_a_file_are_never_taken_for_a_patchs_headers():
    patch = "diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -7,2 +7,2 @@\n--- a\n+++ b\n same\n\\ No newline\n"
    assert list(read_patch(patch.splitlines()))[2:] == [
        PatchLine("removed", "-- a", 7, None),
        PatchLine("added", "++ b", None, 7),
        PatchLine("context", "same", 8, 8),
        PatchLine("note", "No newline"),
    ]
