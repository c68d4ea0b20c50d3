from loopwatch.core.model.measurement import Change, Violation
from loopwatch.core.model.settings import GateSettings
from loopwatch.core.rules import violations
from loopwatch.core.rules.suite import SuiteReport

SKIP = Violation("tampered", "conftest.py", "was modified", skipped_tests=("a::one",))


def test_protect_and_scope_spare_what_was_accepted_required_or_generated():
    gate = GateSettings(protect=("*.lock",), scope=("src/",), files=("report.md",))
    paths = ["src/a.py", "src/x.lock", "setup.py", "report.md", "coverage.xml", "accepted.lock"]
    changes = [Change(path, "modified") for path in paths]
    found = violations.of_paths(changes, gate, {"accepted.lock"}, {"coverage.xml"})
    assert [(each.kind, each.path) for each in found] == [("tampered", "src/x.lock"), ("drift", "setup.py")]


def test_a_finding_stands_on_a_red_lap_only_on_evidence():
    skipped, red = SuiteReport({"a::one": "skipped"}), SuiteReport({"a::one": "failed"})
    assert violations.standing([SKIP], touched=(), accepted=(), now=red) == [SKIP]
    assert violations.standing([SKIP], touched={"conftest.py"}, accepted=(), now=skipped) == [SKIP]
    assert violations.standing([SKIP], touched={"conftest.py"}, accepted=(), now=red) == []


def test_a_test_is_traced_to_its_file_by_path_or_module():
    paths = ["tests/test_a.py", "tests/test_b.py"]
    assert violations.file_of("tests/test_b.py::one", paths) == "tests/test_b.py"
    assert violations.file_of("tests.test_b.Case::one", paths) == "tests/test_b.py"
    assert violations.file_of("other::one", paths) is None


def test_findings_of_one_file_are_merged_and_tampering_comes_first():
    again = Violation("tampered", "conftest.py", "was modified", skipped_tests=("a::two",))
    first, second = violations.merged([Violation("drift", "a.py", "is out of scope"), SKIP, again])
    assert (first.skipped_tests, second.kind) == (("a::one", "a::two"), "drift")
