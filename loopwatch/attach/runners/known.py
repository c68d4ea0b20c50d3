"""Every runner that loopwatch knows."""

from loopwatch.attach.runners import frankbria, orchestrator, plugin, ralph_tui, shell, snarktank
from loopwatch.attach.runners.runner import LoopRunner

RUNNERS: dict[str, LoopRunner] = {
    module.RUNNER.name: module.RUNNER
    for module in (snarktank, frankbria, ralph_tui, orchestrator, plugin, shell)
}
