"""Every runner that loopwatch knows."""

from loopwatch.attach.runners import frankbria, orchestrator, plugin, ralph_tui, shell, snarktank

RUNNERS = {
    module.RUNNER.name: module.RUNNER
    for module in (snarktank, frankbria, ralph_tui, orchestrator, plugin, shell)
}
