"""Following lines through a change, and making a change again."""

import pytest

from loopwatch.core.rules.line_changes import follow, lines_of, make_again, replacements


def lines(letters):
    return [f"{letter}\n".encode() for letter in letters]


@pytest.mark.parametrize(
    ("later", "now"),
    [
        ("abcde", "cd"),
        ("XXabcdeY", "cd"),
        ("abXcdYe", "cd"),
        ("abcXde", "cXd"),
        ("abXYde", "XYd"),
        ("aXde", "Xd"),
        ("abcX", "cX"),
        ("abe", ""),
        ("", ""),
    ],
)
def test_lines_are_followed_to_what_they_became(later, now):
    found = follow(replacements(lines("abcde"), lines(later)), range(2, 4))
    assert later[found.start : found.stop] == now


@pytest.mark.parametrize(
    ("base", "changed", "later", "result"),
    [
        ("ab", "a", "abc", "ac"),
        ("ac", "abc", "acd", "abcd"),
        ("abc", "aXc", "abY", "aXY"),
        ("abc", "aXc", "aXc", "aXc"),
        ("abc", "aXc", "aYc", None),
        ("abcd", "ad", "abXcd", None),
    ],
)
def test_a_change_is_made_again_unless_the_same_lines_changed(base, changed, later, result):
    assert make_again(lines(base), lines(changed), lines(later)) == (result and lines(result))


def test_lines_are_numbered_as_git_numbers_them():
    assert lines_of(b"a\rb\x0c\nc") == [b"a\rb\x0c\n", b"c"]
