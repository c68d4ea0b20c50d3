"""What the listener decides, over runs that are made up lap by lap, with a made-up clock and no server."""

import io
from datetime import datetime

import msgspec
import pytest
from msgspec.structs import replace

from loopwatch.base.errors import Refused
from loopwatch.base.secrets import mask
from loopwatch.config.user_settings import PhoneSettings
from loopwatch.core.model import commands, events
from loopwatch.core.model.plan import Item
from loopwatch.core.model.settings import Notify
from loopwatch.core.rules import permissions
from loopwatch.host.values import RunState, RunValue
from loopwatch.phone import news, taps
from loopwatch.phone.alert import phone_alert
from loopwatch.phone.listener import runs_for_the_phone
from loopwatch.phone.listener_context import ListenerContext
from loopwatch.phone.ntfy import NtfyAccess, NtfyEvent, NtfyFailed, read_events
from loopwatch.phone.phone_ledger import read_ledger
from loopwatch.phone.sending import Sender
from tests.core.test_questions import BLOCK, Talk, Talking
from tests.rules.runs import new_run

ACCESS = NtfyAccess("t-taps", buttons_need_token=False, can_replace=True, server_time=0)
SECRET = "correct-horse-battery-staple"
QUIET = Notify(quiet=(23 * 60, 7 * 60))


def at(hour, minute=0, day=1):
    return datetime(2030, 1, day, hour, minute).timestamp()


def loop(*script, name="shop", notify=None, rest=True, **limits):
    made = Talking(*(script or [Talk()]), **{"laps": 1} | limits)
    settings = replace(made.run.settings, name=name, notify=notify or Notify())
    made.run.settings, made.run.created = (
        settings,
        replace(made.run.created, id=f"{name}1", settings=settings),
    )
    if rest:
        made.to_rest()
    made.run.updated_at = at(12)
    return made


class Killed(BaseException):
    pass


class Night:
    """Stands for the host, the disk and the server. The listener can be killed at any step on one of them."""

    def __init__(self, *loops, approve=False):
        self.loops = {each.run.id: each for each in loops}
        self.phone = PhoneSettings("http://127.0.0.1:1", "t", approve=approve)
        self.now, self.disk, self.steps_to_live = at(12), None, None
        self.stream, self.sent, self.cleared, self.delays = [], [], [], []
        self.offline, self.refusal = False, None
        self.revive()

    def revive(self):
        self.context = ListenerContext(self, self.phone, "box", read_ledger(self.disk, "t", 0), self.write)
        self.sender = Sender(self.context, self)

    def step(self):
        if self.steps_to_live is not None:
            self.steps_to_live -= 1
            if self.steps_to_live < 0:
                self.steps_to_live = None
                raise Killed

    def write(self, content):
        self.step()
        self.disk = content
        self.step()

    def compose_alert(self, run, machine, may_approve):
        return phone_alert(self.loops[run].run, self.now, "box", self.mask, may_approve=may_approve)

    def read_run(self, run):
        return RunState(run, "", RunValue.of(self.loops[run].run))

    def send_unattended(self, sent):
        made = self.loops[sent.run]
        request = commands.Request(sent.request_id, "phone", sent.command, sent.escalation)
        if why := self.refusal or permissions.refuse_request(made.run, request, made.now):
            raise Refused(why)
        made.record(events.RequestGranted(made.now, request))
        self.step()

    def note_delivery(self, run, title, failure):
        pass

    def mask(self, text):
        return mask(text, [SECRET])

    def publish(self, access, sequence, title, body, loudness, buttons=(), delay_seconds=None):
        if self.offline:
            raise NtfyFailed("the server cannot be reached")
        if delay_seconds:
            self.delays.append(self.now + delay_seconds)
            return
        codes = {button.label: button.code for button in buttons}
        self.sent.append({"id": sequence, "title": title, "body": body, "loud": loudness, "codes": codes})
        self.step()

    def clear(self, sequence):
        self.cleared.append(sequence)

    def withdraw(self, sequence):
        self.delays.append(None)

    def turn(self, *heard, **fields):
        """The whole stream is read each time, as it is after a gap. Gives what was sent."""
        for text in heard:
            event = NtfyEvent(f"m{len(self.stream)}", 1, "message", "t", text)
            self.stream.append(replace(event, **fields))
        before, runs = len(self.sent), [each.run for each in self.loops.values()]
        for event in self.stream:
            taps.hear(self.context, event, runs, self.now)
        taps.run_errands(self.context, self.now)
        news.catch_up(self.context, runs, self.now)
        self.sender.send_all(ACCESS)
        news.keep_pushed_back(self.context, self, ACCESS, runs, self.now)
        return self.sent[before:]

    def granted(self):
        return [answer.request.command for each in self.loops.values() for answer in each.run.answers]


@pytest.mark.parametrize("steps", range(9))
def test_a_tap_is_applied_once_and_confirmed_wherever_the_listener_is_killed(steps):
    night = Night(loop())
    (alert,) = night.turn()
    night.steps_to_live = steps
    try:
        night.turn(alert["codes"]["retry, +5 laps"])
    except Killed:
        night.revive()
    night.steps_to_live = None
    night.turn()
    assert night.granted() == [commands.Retry(more=commands.More(laps=5))]
    assert {(each["id"], each["title"]) for each in night.sent[1:]} == {
        (alert["id"], "shop (tree) on box: got it")
    }
    assert night.cleared == []


@pytest.mark.parametrize("steps", range(6))
def test_an_alert_that_reached_the_phone_works_wherever_the_listener_is_killed(steps):
    night = Night(loop())
    night.steps_to_live = steps
    try:
        night.turn()
    except Killed:
        night.revive()
    night.steps_to_live = None
    night.turn()
    assert len({each["id"] for each in night.sent}) == 1
    night.turn(night.sent[0]["codes"]["stop"])
    assert night.granted() == [commands.Stop()]


def test_replayed_stale_and_guessed_codes_do_nothing_and_cost_few_messages():
    night = Night(shop := loop(laps=2, idle_laps=1))
    (first,) = night.turn()
    retry = next(code for label, code in first["codes"].items() if label.startswith("retry"))
    night.turn(retry)
    shop.to_rest()
    night.turn()
    assert not any(code.encode() in night.disk for each in night.sent for code in each["codes"].values())
    said = night.turn(*[retry] * 20, *(f"lw1-{number:032x}" for number in range(20)), first["codes"]["stop"])
    assert len(said) == 2
    assert "already used" in said[0]["body"] and "already answered by phone" in said[1]["body"]
    assert (len(night.granted()), shop.run.status) == (1, "waiting")


def test_a_refusal_gives_its_reason_and_buttons_that_work():
    night = Night(loop())
    (alert,) = night.turn()
    night.refusal = "Another run holds the tree."
    (refused,) = night.turn(alert["codes"]["retry, +5 laps"])
    assert night.refusal in refused["body"]
    night.refusal = None
    night.turn(refused["codes"]["retry, +5 laps"])
    assert len(night.granted()) == 1


def test_approve_is_offered_and_taken_only_while_it_is_turned_on():
    def ready():
        return loop(Talk(claims=True), done=None)

    (plain,) = Night(ready()).turn()
    assert (plain["loud"], "approve" in plain["codes"]) == ("silent", False)
    night = Night(ready(), approve=True)
    (alert,) = night.turn()
    night.context.phone = PhoneSettings(night.phone.server, "t")
    assert "turned off" in night.turn(alert["codes"]["approve"])[0]["body"]
    assert night.granted() == []


def test_typed_text_is_only_a_message_and_it_takes_a_button_to_make_it_an_answer():
    night = Night(shop := loop(Talk(0, says=BLOCK), laps=9))
    (alert,) = night.turn()
    assert list(alert["codes"]) == ["Postgres", "SQLite", "stop"]
    (kept,) = night.turn("stop")
    assert (night.granted(), shop.run.status) == ([commands.Message("stop")], "waiting")
    night.turn(kept["codes"]["send as the answer"])
    assert night.granted()[1:] == [commands.AnswerQuestion("q1", "stop")]


def test_typed_text_needs_a_name_where_several_runs_wait():
    night = Night(loop(), blog := loop(name="blog"))
    night.turn()
    assert '"shop: ..."' in night.turn("Use tabs")[0]["body"]
    night.turn("Blog: use tabs")
    assert night.granted() == [commands.Message("use tabs")] == [blog.run.answers[0].request.command]


def test_typed_text_can_name_an_item_that_a_worker_has():
    run = new_run(items=[Item("Add search", "Add search"), Item("Add paging", "Add paging")], workers=2)
    assert taps._as_message(run, "search: use the index").item == "Add search"
    assert taps._as_message(run, "add: use the index") == commands.Message("add: use the index")


def test_what_no_person_typed_or_is_too_long_or_too_much_is_not_passed_on():
    night = Night(loop())
    night.turn()
    for fields in (
        {"title": "backup"},
        {"tags": ("loopwatch",)},
        {"attachment": {"size": 9}},
        {"topic": "t-taps"},
    ):
        assert night.turn("Hello", **fields) == []
    assert "longer than" in night.turn("x" * 1001)[0]["body"]
    assert night.granted() == []
    assert len(night.turn(*["again"] * 200)) == taps.MOST_TYPED_A_DAY


def test_a_session_that_a_person_prompts_is_left_out():
    session, night_run = loop().run, loop().run
    session.created = replace(session.created, source="hook")
    assert runs_for_the_phone([session, night_run]) == [night_run]


def test_an_alert_holds_no_secret_even_where_it_is_cut():
    (alert,) = Night(loop(Talk(says=SECRET + " " + "x" * 385))).turn()
    assert "The agent said" in alert["body"] and "staple" not in alert["body"]


def test_an_alert_is_sent_once_the_network_is_back_and_cleared_once_it_is_answered_elsewhere():
    night = Night(shop := loop())
    night.offline = True
    for _ in range(3):
        with pytest.raises(NtfyFailed):
            night.turn()
    night.offline = False
    (alert,) = night.turn()
    assert len(msgspec.json.decode(night.disk)["grants"]) == 2
    shop.send(commands.Stop()).to_rest()
    assert (night.turn(), night.cleared) == ([], [alert["id"]])


def test_quiet_hours_hold_everything_and_end_with_one_digest():
    loops = [loop(name=name, notify=QUIET) for name in ("shop", "blog", "wiki")]
    night = Night(*loops, loop(Talk(done=True, claims=True), name="docs", notify=QUIET))
    night.now = at(3, day=2)
    assert night.turn() == []
    loops[2].send(commands.Stop()).to_rest()
    night.now = at(6, 59, day=2)
    night.context.save()
    night.revive()
    assert night.turn() == []
    night.now = at(7, day=2)
    *alerts, digest = night.turn()
    assert [(each["loud"], "stop" in each["codes"]) for each in alerts] == [("silent", True)] * 2
    assert [line.partition(":")[0] for line in digest["body"].splitlines()] == ["shop", "blog", "docs"]
    assert (digest["loud"], night.turn()) == ("normal", [])


def test_a_digest_with_one_run_to_answer_is_the_only_message():
    night = Night(loop(notify=QUIET))
    night.now, night.offline = at(22, 59), True
    with pytest.raises(NtfyFailed):
        night.turn()
    night.now, night.offline = at(2, day=2), False
    assert night.turn() == []
    night.now = at(7, day=2)
    (digest,) = night.turn()
    night.turn(digest["codes"]["stop"])
    assert night.granted() == [commands.Stop()]


@pytest.mark.parametrize(("notify", "most"), [(None, 48), (QUIET, 34)])
def test_a_day_of_work_keeps_the_silence_alert_ahead_within_the_daily_limit(notify, most):
    loops = [loop(name=name, notify=notify, rest=False) for name in ("shop", "blog")]
    night = Night(*loops)
    for minute in range(24 * 60):
        night.now = at(12) + 60 * minute
        assert night.turn() == []
        assert night.delays[-1] >= night.now + 1800
    assert len(night.delays) <= most
    if notify:
        assert not [due for due in night.delays if at(23) <= due < at(7, day=2)]
    for each in loops:
        each.to_rest()
    night.turn()
    assert night.delays[-1] is None


def asking(*options):
    return loop(Talk(0, says="<question>\nWhich?\n- " + "\n- ".join(options) + "\n</question>"), laps=9)


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        (
            [f"Migrate the production customer table and {verb} the old rows" for verb in ("keep", "delete")],
            ["1. …keep the old rows", "2. …delete the old rows", "stop"],
        ),
        (["Stop", "Go on"], ["1. Stop", "2. Go on", "stop"]),
        ([f"Use {SECRET}", "Use [masked]"], ["1. …[masked]", "2. …[masked]", "stop"]),
    ],
)
def test_buttons_that_would_look_alike_are_numbered(options, labels):
    night = Night(asking(*options))
    (alert,) = night.turn()
    assert list(alert["codes"]) == labels
    night.turn(alert["codes"][labels[1]])
    assert night.granted() == [commands.AnswerQuestion("q1", options[1])]


def test_a_fourth_option_has_a_button_and_its_message_goes_with_the_alert():
    night = Night(asking("red", "green", "blue", "black"))
    more, alert = night.turn()
    assert (list(more["codes"]), more["loud"], alert["loud"]) == (["4. black", "stop"], "silent", "urgent")
    assert "open the ntfy app" in alert["body"]
    (confirmation,) = night.turn(more["codes"]["4. black"])
    assert night.granted() == [commands.AnswerQuestion("q1", "black")]
    assert (confirmation["id"], night.cleared, night.context.ledger.shown_as) == (
        alert["id"],
        [more["id"]],
        {},
    )


def test_a_refusal_replaces_no_message_so_it_rings_and_it_is_cleared_in_its_turn():
    night = Night(shop := loop())
    (alert,) = night.turn()
    night.refusal = "Another run holds the tree."
    (refused,) = night.turn(alert["codes"]["stop"])
    assert refused["id"] != alert["id"] and night.cleared == [alert["id"]]
    shop.send(commands.Stop()).to_rest()
    night.turn()
    assert night.cleared == [alert["id"], refused["id"]]


def test_a_second_silence_does_not_replace_the_news_that_the_first_is_over():
    night = Night(loop(rest=False))
    backs = []
    for _ in range(2):
        night.turn()
        night.now += 7200
        backs += night.turn() + night.turn()
    assert [back["title"] for back in backs] == ["box is back"] * 2
    assert backs[0]["id"] != backs[1]["id"]


def test_a_line_of_the_stream_that_is_over_a_limit_is_passed_over():
    event = b'{"id":"%s","time":1,"event":"message","attachment":{"a":%s}}\n'
    lines = [
        event % (b"deep", b"[" * 9000 + b"]" * 9000),
        event % (b"many", b"[" + b"0," * 2000 + b"0]"),
        b" " * 65536 + event % (b"long", b"1"),
        event % (b"fine", b"1"),
    ]
    assert [event.id for event in read_events(io.BytesIO(b"".join(lines)))] == ["fine"]
