"""Per-test results from TRX, the report of Visual Studio's test platform."""

from msgspec.structs import replace

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, SuiteReport
from loopwatch.gate.runners.formats.junit import Namesakes, elements_in

_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("Passed", "PassedButRunAborted", "Warning"), "passed"),
    **dict.fromkeys(("NotExecuted", "Inconclusive", "Pending"), "skipped"),
}


def parse(text: str) -> SuiteReport:
    """Reads one document, or several end to end."""
    elements = elements_in(text, ("UnitTest", "TestMethod", "UnitTestResult", "ResultSummary"))
    if elements is None:
        return SuiteReport(crash="its TRX file is not valid XML")
    classes = {
        method.parent.attributes.get("id"): method.attributes.get("className", "").partition(",")[0]
        for method in elements
        if method.tag == "TestMethod" and method.parent
    }
    tests = Namesakes()
    crash = ""
    for element in elements:
        fields = element.attributes
        if element.tag == "UnitTestResult":
            group = classes.get(fields.get("testId")) or "trx"
            name = fields.get("testName", "").removeprefix(f"{group}.")
            # Each result stands for a suite of its own, as a second try would be in another file.
            tests.add(f"{group}::{name}", _OUTCOMES.get(fields.get("outcome", ""), "failed"), element)
        elif element.tag == "ResultSummary" and fields.get("outcome") == "Aborted":
            crash = suite.UNFINISHED
    return replace(tests.report(), crash=crash)
