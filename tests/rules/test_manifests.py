import pytest

from loopwatch.core.rules.manifests import may_change_packages

LOCK = (
    '[[package]]\nname = "shop"\nversion = "OWN"\n{}\n[[package]]\nname = "a"\nversion = "DEP"\nsource = {}\n'
)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pyproject.toml", '[project]\nversion = "OWN"\ndependencies = ["a==DEP"]\n[tool.ruff]\nx = "OWN"'),
        ("pyproject.toml", '[tool.poetry]\nversion = "OWN"\n[tool.poetry.dependencies.a]\nversion = "DEP"'),
        ("Cargo.toml", '[package]\nversion = "OWN"\n[dependencies.a]\nversion = "DEP"'),
        ("web/package.json", '{"version": "OWN", "dependencies": {"version": "DEP"}}'),
        ("package-lock.json", '{"packages": {"": {"version": "OWN"}, "node_modules/a": {"version": "DEP"}}}'),
        ("uv.lock", LOCK.format('source = { editable = "." }', '{ registry = "r" }')),
        ("Cargo.lock", LOCK.format("", '"registry+r"')),
        ("setup.py", 'setup(\n    version="OWN",\n    install_requires=["a==DEP"],\n)'),
        ("setup.cfg", "[metadata]\nversion = OWN\n[options]\ninstall_requires = a==DEP"),
    ],
)
def test_only_the_version_of_a_dependency_changes_packages(path, text):
    old = text.replace("OWN", "1.0").replace("DEP", "1.0")
    assert not may_change_packages(path, old, text.replace("OWN", "1.1").replace("DEP", "1.0"))
    assert may_change_packages(path, old, text.replace("OWN", "1.0").replace("DEP", "1.1"))


@pytest.mark.parametrize(
    ("old", "new"), [(None, "{}"), ("{}", None), ("{", "{{"), ("[]", "[1]"), (None, None)]
)
def test_a_manifest_that_cannot_be_read_may_change_anything(old, new):
    assert may_change_packages("package.json", old, new)
