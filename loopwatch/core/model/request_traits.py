"""What kind of request each command is. Code that treats several alike asks this table."""

from typing import Literal

from loopwatch.core.model import commands

Trait = Literal[
    "answer",  # It answers an escalation, so the run must be waiting.
    "needs_tree",  # No other agent may be in the work tree.
    "sets_going",  # Laps or checks follow, so the branch and the variables must be as the run left them.
    "changes_files",  # It changes the tree, and leaves the run where it is.
    "measures",  # It starts checks, and leaves the run where it is.
    "only_talk",  # It changes nothing but what the agent is told.
    "from_phone",  # A phone may send it.
    "made_by_host",  # It holds what only the run's own machine can know, so no front end may send it.
    "from_loop",  # A loop sends it as it goes, so it is no person's word.
]

TRAITS: dict[type[commands.Command], set[Trait]] = {
    commands.Approve: {"answer", "from_phone"},
    commands.Retry: {"answer", "needs_tree", "sets_going", "from_phone"},
    commands.RetryOnto: {"needs_tree", "sets_going"},
    commands.NoteLanding: {"made_by_host", "only_talk"},
    commands.Recheck: {"answer", "needs_tree", "sets_going"},
    commands.AcceptFile: {"answer"},
    commands.AllowWrites: set(),
    commands.RevertFile: {"answer", "needs_tree", "changes_files"},
    commands.Stop: {"from_phone"},
    commands.Pause: set(),
    commands.Resume: {"needs_tree", "sets_going", "from_phone"},
    commands.Extend: set(),
    commands.CutLap: set(),
    commands.AcceptConditions: set(),
    commands.Reload: {"made_by_host"},
    commands.Archive: {"needs_tree", "measures"},
    commands.Rewind: {"needs_tree", "changes_files"},
    commands.UndoRewind: {"needs_tree", "changes_files"},
    commands.SettleItem: {"needs_tree", "sets_going"},
    commands.Message: {"only_talk", "from_phone"},
    commands.RemoveMessage: {"only_talk"},
    commands.AnswerQuestion: {"needs_tree", "only_talk", "from_phone"},
    commands.StepIn: {"only_talk"},
    commands.StepOut: set(),
    commands.MarkRead: set(),
    commands.AddComment: {"only_talk"},
    commands.EditComment: {"only_talk"},
    commands.CloseComment: {"only_talk"},
    commands.SendBack: {"needs_tree", "sets_going"},
    commands.AddTask: {"needs_tree", "sets_going"},
    commands.DropWork: {"needs_tree", "sets_going"},
    commands.RestoreWork: {"needs_tree", "sets_going"},
    commands.Release: {"needs_tree", "made_by_host"},
    commands.Hold: set(),
    commands.TakeOver: {"needs_tree", "made_by_host"},
    commands.NextLap: {"needs_tree", "made_by_host", "from_loop"},
    commands.BeginTurn: {"needs_tree", "made_by_host", "from_loop"},
    commands.EndTurn: {"made_by_host", "from_loop"},
}


def has_trait(command: commands.Command, trait: Trait) -> bool:
    return trait in TRAITS[type(command)]
