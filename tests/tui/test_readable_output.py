"""An agent's output: its Markdown, its folds, and what a failed command shows."""

import json

import pytest

from loopwatch.agents.readable_log import telling_lines
from loopwatch.tui.markdown import rendered
from tests.tui.driving import screen

FAILURES = {
    "E       assert 1 == 2": """
        def test_it():
            try: total()
            except ValueError: pass
        E       assert 1 == 2
        test_it.py:3: AssertionError
        ====== short test summary info ======
        FAILED test_it.py::test_it
        ====== 1 failed in 0.02s ======""",
    "KeyError: 'price'": """
        Exit code 1
        Traceback (most recent call last):
          File "cart.py", line 1, in <module>
        KeyError: 'price'
        make: *** [Makefile:2: test] Error 1""",
    "src/a.ts(3,7): error TS2322: Type 'string' is not assignable": """
        > tsc
        src/a.ts(3,7): error TS2322: Type 'string' is not assignable
        npm error Lifecycle script `build` failed with error:
        npm error code 2
        npm error A complete log of this run can be found in: /tmp/x.log""",
    "error[E0425]: cannot find value `x` in this scope": """
           Compiling shop v0.1.0
        error[E0425]: cannot find value `x` in this scope
         --> src/main.rs:2:5
        For more information about this error, try `rustc --explain E0425`.
        error: could not compile `shop` (bin "shop") due to 1 previous error""",
    "--- FAIL: TestTotal (0.00s)": """
        --- FAIL: TestTotal (0.00s)
            cart_test.go:9: got 1, want 2
        FAIL
        exit status 1""",
    "the disk is on fire": """
        the disk is on fire
        make[1]: *** [Makefile:2: all] Error 1
        make[1]: Leaving directory '/src'
        make: *** [Makefile:9: all] Error 2""",
}


@pytest.mark.parametrize("error", FAILURES)
def test_a_failed_command_shows_its_error_and_not_its_footer(error):
    lines = [line.removeprefix(" " * 8) for line in FAILURES[error].split("\n")]
    shown = telling_lines(lines)
    assert shown[0] == error
    assert "1 failed" in lines[-1] or lines[-1] not in shown


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("## What I **did**", "What I did"),
        (
            "  - use `a * b` and *not* [this](https://example.org)",
            "  • use a * b and not this (https://example.org)",
        ),
        ("**`total()`** is fixed", "total() is fixed"),
        ("f(*args, **kwargs) in src/**/*.py, 2 * 3 * 4, __init__, a[0](x), [/red]", None),
    ],
)
def test_markdown_is_rendered_and_what_only_looks_like_it_is_left(line, shown):
    assert rendered(line, keep_marks=False)[0].plain == (shown or line)
    assert rendered(line, keep_marks=True)[0].plain == line


def _stream():
    def said(*blocks):
        return {"type": "assistant", "message": {"id": "m", "content": list(blocks)}}

    def used(key, name, output, failed=False, **arguments):
        result = {"type": "tool_result", "tool_use_id": key, "content": output, "is_error": failed}
        call = {"type": "tool_use", "id": key, "name": name, "input": arguments}
        return [said(call), {"type": "user", "message": {"content": [result]}}]

    failure = "setting up\nKeyError: 'price'\n" + "".join(f"footer {number}\n" for number in range(9))
    return [
        said({"type": "text", "text": "## The **plan**\n```\n# not a **heading**\n```"}),
        *used("1", "Bash", failure, True, command="make test"),
        *used("2", "Edit", "ok", file_path="cart.py", old_string="a\nreturn 1", new_string="a\nreturn 2"),
    ]


async def test_a_whole_result_and_an_edit_open_in_place(inside_project):
    project = inside_project
    (project.outside / "stream").write_text("".join(f"{json.dumps(event)}\n" for event in _stream()))
    project.run('cat "$OUT/stream"; touch made', "--agent", "claude", "--done", "test -e made", expect=0)
    printed = project.loopwatch("logs", expect=0).stdout
    assert "    … 11 lines\n    KeyError: 'price'\n" in printed and "\x1b" not in printed
    async with screen(project.handle()) as person:
        await person.sees("│ The plan", "# not a **heading**", "KeyError: 'price'", "+1 -1  ⊕ ctrl+o")
        assert "footer 8" not in person.text
        await person.click("Edit cart.py")
        await person.sees("- return 1", "+ return 2")
        assert "footer 8" not in person.text
        await person.press("ctrl+o")
        await person.sees("│ setting up", "│ footer 8", "+ return 2")
        assert person.text.count("KeyError") == 1
        await person.press("ctrl+o")
        await person.sees_no("return 2")
