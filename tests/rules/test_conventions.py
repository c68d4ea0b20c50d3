import pytest

from loopwatch.core.rules.conventions import PathPatterns, set_up_files


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("tests/", "app/tests/a.py", True),
        ("./tests/", "tests/a.py", True),
        ("./tests/", "app/tests/a.py", False),
        (".", "app/a.py", True),
        (".env", "env", False),
    ],
)
def test_patterns_are_read_as_people_type_them(pattern, path, matches):
    assert (path in PathPatterns([pattern])) == matches


def test_set_up_files_are_named_from_the_top_of_the_tree():
    found = set_up_files("web/jest.config.js", "setupFilesAfterEnv: ['<rootDir>/boot'], roots: ['src']")
    assert found == ["web/boot", "web/boot.js", "web/boot.ts"]
