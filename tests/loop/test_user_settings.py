import pytest

from loopwatch.base.errors import BadInput
from loopwatch.config.user_settings import HostSettings, load_user_settings
from loopwatch.host.loops import load_loops
from loopwatch.host.project import draft_for

PROJECT = 'goal = "Add export."\n[gate]\nchecks = ["true"]\n'


@pytest.fixture
def load(tmp_path, monkeypatch, safe_path):
    monkeypatch.setenv("LOOPWATCH_CONFIG", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", safe_path)

    def load(own, project="", flags=None):
        (tmp_path / "config.toml").write_text(own)
        (tmp_path / "loopwatch.toml").write_text(project.replace("...", PROJECT) or PROJECT)
        return load_loops(tmp_path, None, flags or {}).members[0]

    return load


def test_defaults_fill_gaps_and_the_start_names_those_that_did(load, tmp_path):
    own = 'notify = "ntfy://secret"\n[agent]\ncommand = "./mine"\n[budget]\nlaps = 7\ncost = 3\ntime = "2h"'
    loop = load(own, "...[budget]\ncost = 9", {"budget": {"time": "1h"}})
    budget = loop.settings.budget
    assert (budget.laps, budget.cost, budget.seconds) == (7, 9, 3600)
    assert (loop.settings.agent.command, loop.settings.notify.urls) == ("./mine", ("ntfy://secret",))
    assert loop.notes == (f"From {tmp_path}/config.toml: notify.urls, agent.command, budget.laps = 7.",)


@pytest.mark.parametrize("agent", [{"command": "./other"}, {"name": "codex"}, {"acp": "other"}])
def test_another_agent_gets_nothing_that_was_meant_for_the_default_one(load, agent):
    own = '[agent]\nname = "claude"\nmodel = "opus"\nargs = "-x"\nenv = {KEY = "1"}'
    chosen = load(own, flags={"agent": agent}).settings.agent
    assert (chosen.name, chosen.model, chosen.args, chosen.env) == (agent.get("name"), None, (), {})


def test_init_does_not_override_the_default_agent(load, tmp_path):
    load('agent = "gemini"')
    assert draft_for(tmp_path).agent == "gemini"


def test_a_project_replaces_who_is_notified_and_keeps_the_quiet_hours(load):
    own = '[agent]\ncommand = "./a"\n[notify]\nurls = "tgram://x"\nquiet = "23:00-07:00"'
    notify = load(own, 'notify = "./page"\n...').settings.notify
    assert (notify.commands, notify.urls, notify.quiet) == (("./page",), (), (23 * 60, 7 * 60))


@pytest.mark.parametrize(
    ("own", "said"),
    [
        ("[budjet]\nlaps = 1", 'Did you mean "budget"?'),
        ('[budget]\nlaps = "many"', "budget.laps"),
        ("laps = 3", "It belongs under [budget]"),
        ('[gate]\ndone = "x"', "Move it to its loopwatch.toml"),
        ("[phone]\napprove = true", "phone.url: it is missing"),
        ('[phone]\nurl = "https://example.org"', "a server and a topic"),
        ('[phone]\nurl = "example.org/topic"', "a server and a topic"),
        ('[phone]\nurl = "https://me:word@example.org/topic"', "access token"),
        ('[phone]\nurl = "https://example.org/a b"', "a topic has up to"),
        ('[phone]\nurl = "https://example.org/t"\naprove = true', 'Did you mean "approve"?'),
        ('[hosts]\nbox = "dev@box"', "[hosts.box]"),
        ('[hosts.box]\nshh = "dev@box"', 'Did you mean "ssh"?'),
        ('[hosts."a:b"]\nssh = "x"', "a host's name"),
        ('[phone]\nurl = "https://example.org/t"\nsilence = "1s"', "from 15s"),
        ("[phone", "not valid TOML"),
    ],
)
def test_a_mistake_names_the_file_and_the_remedy(load, own, said):
    with pytest.raises(BadInput, match=r"config\.toml") as refusal:
        load(own)
    assert said in str(refusal.value)


@pytest.mark.parametrize("table", ['[phone]\nurl = "https://example.org/t"', '[hosts.box]\nssh = "x"'])
def test_a_project_cannot_set_the_phone_or_hosts(load, table):
    with pytest.raises(BadInput, match="a project cannot set"):
        load("", f"...{table}")


def test_hosts_are_read_and_a_name_is_its_own_destination(load):
    load('[agent]\ncommand = "./a"\n[hosts.box]\nssh = "-p 2 dev@box"\nprogram = "~/lw"\n[hosts.gpu]')
    hosts = load_user_settings().hosts
    assert hosts == {"box": HostSettings("-p 2 dev@box", "~/lw"), "gpu": HostSettings("gpu")}
