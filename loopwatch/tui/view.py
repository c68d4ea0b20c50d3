"""What the person is looking at. Actions change it, and every pane draws from it."""

from dataclasses import dataclass, field

from rich.text import Text

from loopwatch.client.boards import AllBoards
from loopwatch.client.run_client import RunClient
from loopwatch.core.model.usage import Progress
from loopwatch.core.state.crew import Assignment
from loopwatch.core.state.run import Lap, Run
from loopwatch.tui.keys import ACTIONS, Keys
from loopwatch.tui.words import button
from loopwatch.views import worker_text
from loopwatch.views.answers import Answer
from loopwatch.views.escalation import EscalationCard, card_of
from loopwatch.views.question_text import OPTION
from loopwatch.views.run_lists import Absence
from loopwatch.views.subjects import Subject

PANES = (
    "loops",
    "budget",
    "output",
    "gate",
    "state",
    "plan",
    "graph",
    "workers",
)  # In the order of their digits.


@dataclass
class View:
    board: AllBoards
    read_only: bool
    fleeting: bool = False  # These runs go when the screen closes.
    keys: Keys = field(default_factory=Keys)
    now: float = 0.0
    client: RunClient | None = None
    pinned: int | None = None  # A row of the gate's table, where 0 is the baseline. None follows the run.
    worker: int | None = 1  # Whose output is in view, while the run is followed. None is the gate's.
    pane: str = "output"
    zoomed: bool = False
    raw: bool = False
    put_aside: set[tuple[str, int]] = field(default_factory=set)  # Runs and their escalations' numbers.
    file_index: int = 0
    needle: str = ""
    match: tuple[int, int] | None = None  # A lap's place in the run, and a byte of its log.
    _card: tuple[object, EscalationCard | None] = (None, None)  # With what it was made from.
    _plan_finish: tuple[object, float | None] = (None, None)

    def select(self, client: RunClient | None) -> None:
        if client is not self.client:
            self.client = client
            self.pinned = None
            self.file_index = 0
            self.match = None

    def choose_row(self, row: int) -> None:
        row = max(0, row)
        self.pinned = row if row < len(self.run.laps) else None

    def watch_worker(self, number: int | None) -> None:
        self.worker = number
        self.pinned = None
        self.match = None

    @property
    def assignment(self) -> Assignment | None:
        """Returns what the worker in view is at work on. If that one is free, another stands in."""
        if self.worker is None or self.pinned is not None or self.match or self.run.status != "running":
            return None
        at_work = self.run.crew.at_work
        return min(at_work, key=lambda assignment: assignment.worker != self.worker, default=None)

    @property
    def item_in_view(self) -> str | None:
        """Returns the chosen worker's plan item, or else the chosen lap's."""
        if self.item_at_work:
            return self.item_at_work
        return self.lap.item if self.lap else None

    @property
    def item_at_work(self) -> str | None:
        """Returns the item that a message, a cut or a shell is for."""
        return self.assignment.item if self.assignment else None

    @property
    def shown(self) -> RunClient:
        assert self.client, "Panes and most actions need a run; the empty screen has none of them."
        return self.client

    @property
    def run(self) -> Run:
        return self.shown.run

    @property
    def absence(self) -> Absence | None:
        """It is set while the host of the run in view is out of reach."""
        return self.board.absence_of(self.client) if self.client else None

    @property
    def connection(self) -> str:
        """It changes when the host in view is reached anew, so that a pane reads again what it had missed."""
        return self.board.board_of(self.shown).series

    @property
    def settings_edited(self) -> bool:
        return self.shown.state.settings_edited

    @property
    def row(self) -> int:
        return len(self.run.laps) if self.pinned is None else self.pinned

    @property
    def lap(self) -> Lap | None:
        """Returns the lap in view, or None for the baseline."""
        return self.run.laps[self.row - 1] if self.row else None

    @property
    def attempt(self) -> int:
        return self.lap.attempt if self.lap else 0

    @property
    def progress(self) -> Progress | None:
        """Returns the progress of the lap in view, while it or its gate is at work."""
        progress = self.shown.progress
        at_work = self.run.status == "running" and self.pinned is None
        return progress if progress and at_work and progress.attempt == self.attempt else None

    @property
    def panes(self) -> list[str]:
        if self.client is None:
            return []
        absent = {"plan": not self.run.settings.plan, "graph": not self.run.created.graph}
        absent["workers"] = not self.run.has_workers
        return [name for name in PANES if not absent.get(name)]

    @property
    def question(self) -> tuple[str, int] | None:
        escalation = self.client.run.escalation if self.client else None
        return (self.run.address, escalation.number) if escalation else None

    @property
    def card_open(self) -> bool:
        return self.question is not None and self.question not in self.put_aside and self.pinned is None

    @property
    def card(self) -> EscalationCard | None:
        """Each drawing asks for it several times, so it is kept until the run or minute changes."""
        source = (self.run.address, self.shown.state.version, self.now // 60)
        if self._card[0] != source:
            self._card = (source, card_of(self.run, self.now))
        return self._card[1]

    @property
    def plan_finish(self) -> float | None:
        """Says when workers will have finished the plan. It reads the whole plan, so it is kept."""
        source = (self.run.address, self.shown.state.version)
        if self._plan_finish[0] != source:
            self._plan_finish = (source, worker_text.plan_finish(self.run))
        return self._plan_finish[1] and max(self._plan_finish[1], self.now)

    @property
    def subject(self) -> Subject | None:
        """Returns the chosen one of the things in question on the card."""
        subjects = self.card.subjects if self.card else ()
        return subjects[self.file_index % len(subjects)] if subjects else None

    @property
    def chosen_question(self) -> Subject | None:
        """Returns the agent's question that is chosen on the open card."""
        subject = self.subject if self.card_open else None
        return subject if subject and subject.kind == "question" else None

    @property
    def options(self) -> dict[str, Answer]:
        """Returns the options of the chosen question, by id."""
        question = self.chosen_question
        if question is None or self.read_only:
            return {}
        return {answer.id: answer for answer in question.answers if answer.id.startswith(OPTION)}

    def option_on(self, key: str) -> Answer | None:
        """Options take their digits from the panes only while the card has the focus."""
        return self.options.get(OPTION + key) if self.pane == "output" else None

    @property
    def waiting(self) -> list[RunClient]:
        return [client for client in self.board.clients if client.run.status == "waiting"]

    def hint(self, action: str, label: str | None = None) -> Text:
        """Draws a key and what it does. It can be clicked."""
        return button(action, (self.keys.name(action), "key"), " ", (label or ACTIONS[action].label, "muted"))
