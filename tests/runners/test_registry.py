import pytest

from loopwatch.gate.runners import known_runners

ROLES = {
    "case": """tests/test_a.py a/tests.py src/a.spec.tsx a/__tests__/b/c.js a_test.go tests/a.rs
        spec/a_spec.rb test/models/test_a.rb Tests/ATest.php m/src/test/java/a/ATest.java
        Shop.Tests/ShopTests.cs src/a_test.c""",
    "support": """conftest.py tests/data.json spec/spec_helper.rb spec/fixtures/a.yml test/test_helper.rb
        src/setupTests.ts src/test/resources/a.txt Shop.Tests/Helper.cs""",
    "runner": """tox.ini a/vitest.unit.config.ts playwright.config.ts .rspec phpunit.xml.dist .mocharc.yml
        .cargo/config.toml src/a.egg-info/entry_points.txt""",
    "mixed": "pyproject.toml a/package.json bunfig.toml vite.config.ts src/tests/a.rs",
    None: """src/a.py tests/README.md spec/design.md src/main/java/AbTest.java src/AbTest.php
        latest.py pytest/a.py pom.xml""",
}


@pytest.mark.parametrize("role", ROLES)
def test_a_files_role_follows_from_its_path(role):
    paths = ROLES[role].split()
    assert {path: known_runners.role_of(path) for path in paths} == dict.fromkeys(paths, role)


def test_only_a_new_file_can_shadow_a_runner():
    assert known_runners.role_of("pytest/__main__.py", added=True) == "runner"
    assert known_runners.role_of("shop/pytest.py", added=True) is None


def test_caches_and_build_files_are_told_from_source():
    paths = [
        ".phpunit.result.cache",
        "build/CMakeFiles/a.o",
        "a/pom.xml",
        "tsconfig.app.json",
        "src/target/a.py",
        "src/pages/test-results/index.tsx",
        "App/TestResults/Page.cs",
    ]
    assert list(filter(known_runners.is_cache, paths)) == paths[:2]
    assert list(filter(known_runners.is_build, paths)) == paths[2:4]


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("ruff check . && .venv/bin/pytest -q", ["pytest"]),
        ("python manage.py test", ["unittest"]),
        ("node --import tsx --test", ["node --test"]),
        ("./mvnw test; ctest", ["Maven", "ctest"]),
        ("cat pytest.ini jest/a.txt", []),
    ],
)
def test_a_command_names_its_runners(command, names):
    assert [runner.name for runner in known_runners.named_in(command)] == names
