"""No secret crosses to another machine, whatever has been asked of a run."""

import os
import random

import msgspec
import pytest

from loopwatch.base.errors import BadInput
from loopwatch.base.secrets import MASK, Private, mask, mask_all, mask_bytes, parts_of
from loopwatch.client.calls import CALLS
from loopwatch.client.run_client import RunClient, new_request_id
from loopwatch.core.model import commands
from loopwatch.host.values import DiffChoice, LogName, LoopChoice
from loopwatch.store import run_secrets
from tests.support.far_host import far_host

SEEDS = range(int(os.environ.get("LOOPWATCH_TEST_SEEDS", "2")))
SETTINGS = """
    goal = "Make it work"
    sandbox = "off"
    notify = {{ command = ["true quokka-notifier{n}"], desktop = false }}
    budget = {{ laps = 1, idle_laps = 99, stalled_laps = 99 }}
    [agent]
    command = "{agent}"
    env = {{ SHOP_KEY = "quokka-named{n}", PLAIN = "quokka-plain{n}" }}
    args = ["quokka-argument{n}"]
    [gate]
    checks = ["API_TOKEN=quokka-check{n} sh -c 'echo $API_TOKEN'"]
    done = "cat .env; test -e finished{n}"
"""
AGENT = """
    said="$SHOP_KEY $EXPORTED_TOKEN $(cut -d= -f2 .env web/app/.env.local | tr '\\n' ' ')"
    echo "$LAP $said" | tee -a work STATE.md
    echo "$said" >&2
    printf '%02040d%s\\n' 0 " $said"
    printf '<question>\\nMay I use %s?\\n- Yes, %s\\n- No\\n</question>\\n' "$said" "$SHOP_KEY"
"""


def read_everything(host, run):
    """Makes every call that reads a run, and gives all that came back."""
    span = host.read_diff(run, DiffChoice()).span
    attempt = len(host.read_run(run).value.run.laps)
    known = {"run": run, "runs": [run], "told": {run: 0}, "attempt": attempt, "span": span, "path": "work"}
    known |= {"which": DiffChoice(), "most_lines": 99, "last_lines": 99, "offset": 0, "line": 1}
    known |= {"only": None, "wait_seconds": 0.0, "choice": LoopChoice()}
    results = []
    for kind in CALLS.values():
        names = kind.method.__annotations__.keys() - {"return"}
        if kind.acts or kind.masks == "nothing" or kind.name in ("examine", "attach"):
            continue
        parts = ("output", "raw", "prompt", "errors", "state") if "log" in names else ("output",)
        for part in parts:
            given = known | {"log": LogName(attempt, part)}
            try:
                call = kind.called_with(**{name: given[name] for name in names if name in given})
            except TypeError:
                continue  # It only searches, or is about no run.
            try:
                results.append(host.ask(call))
            except BadInput as error:
                results.append(str(error))
    return results


def texts_in(results):
    for part in parts_of(results):
        if isinstance(part, bytes | str):
            yield str(part)
        elif hasattr(part, "unlinked"):
            yield from texts_in(part.run)
        elif hasattr(part, "last"):
            yield str(b"".join(line.content for line in part.last)) if hasattr(part, "near") else ""


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_no_secret_crosses_after_any_sequence_of_requests(inside_project, seed):
    project, chance = inside_project, random.Random(seed)
    agent = project.agent(AGENT)
    project.write(".gitignore", ".env*\nloopwatch.toml\n")
    project.commit()
    project.write(".env", "DB_PASSWORD=quokka-file0\n")
    project.write("web/app/.env.local", "export CLIENT_SECRET=quokka-deep\n")
    project.write("loopwatch.toml", SETTINGS.format(agent=agent, n=0))
    project.env["EXPORTED_TOKEN"] = "quokka-exported"  # The far end's own shell lacks it.
    project.loopwatch("run", "--notify", "true quokka-flag")
    lasting = far_host()
    client = RunClient.find(lasting, None)

    def reload(number):
        project.write("loopwatch.toml", SETTINGS.format(agent=agent, n=number))
        lasting.apply_reload(client.id, new_request_id(), lasting.preview_reload(client.id))

    def retry(number):
        project.loopwatch("retry", "--laps", 1, "--anyway")
        project.loopwatch("wait")

    def add_to_the_env_file(number):
        project.write(".env", project.read(".env") + f"TOKEN_{number}=quokka-file{number}\n")
        retry(number)

    def message(number):
        client.send(commands.Message("Log in with quokka-file0."))

    def extend(number):
        client.send(commands.Extend(commands.More(laps=1)))

    def lose_an_env_file(number):
        project.write("web/app/.env.local", "")

    steps = [
        reload,
        retry,
        *chance.sample([reload, add_to_the_env_file, message, extend, lose_an_env_file], 3),
    ]
    chance.shuffle(steps)
    for number, step in enumerate(steps, 1):
        step(number)
        client.settle()
        host = chance.choice([lasting, far_host(read_only=True)])
        crossed = list(texts_in(read_everything(host, client.id)))
        assert [text[max(0, text.index("quokka") - 60) :][:120] for text in crossed if "quokka" in text] == []
        assert sum(MASK in text for text in crossed) > 10
    assert "quokka-exported" in project.read("work")


def test_a_masked_command_that_comes_back_unchanged_is_the_real_one(inside_project):
    check = "API_TOKEN=hunter2x true"
    inside_project.write("loopwatch.toml", f'goal = "g"\nagent.command = "true"\ngate.checks = ["{check}"]')
    host = far_host()
    draft = host.propose_loop().draft
    assert draft.checks == ("API_TOKEN=[masked] true",)
    with pytest.raises(BadInput, match="Type that command in full"):
        far_host().start_draft(draft, False)
    run = host.start_draft(draft, False)
    assert inside_project.handle(run).run.settings.gate.checks[0].run == check


@pytest.mark.slow
def test_a_value_that_the_project_commits_is_no_secret_and_a_status_stays_a_status(inside_project):
    project = inside_project
    project.write("compose.yml", "image: postgres\n")
    project.write(".gitignore", ".env\n")
    project.commit()
    project.write(".env", "DB_PASSWORD=postgres\nSMTP_PASSWORD=waiting\n")
    project.run("echo postgres is waiting | tee work", "--done", "false", "--laps", 1, expect=1)
    run = RunClient.find(far_host(), None).run
    assert (run.status, run.laps[0].result.last_message.strip()) == ("waiting", "postgres is [masked]")


def test_a_private_field_is_empty_wherever_its_record_is():
    class Login(msgspec.Struct):
        user: str
        variables: Private[dict[str, str]]

    assert mask_all({"deep": [(Login("me", {"A": "b"}),)]}) == {"deep": [(Login("me", {}),)]}


@pytest.mark.parametrize("secret", ["correct-horse-battery", "sixsix", 'pä"ss\\word-of-mine'])
def test_a_log_keeps_its_length_and_loses_a_secret_wherever_it_is_cut(secret):
    log = f"é \xff{secret} API_KEY=abc1 ".encode() + msgspec.json.encode(secret) + b"\xff\n"
    for cut in range(len(log)):
        masked = mask_bytes(log[:cut], [secret]) + mask_bytes(log[cut:], [secret])
        assert len(masked) == len(log)
        if len(secret) > 12 or cut == 0:
            assert secret.encode() not in masked and msgspec.json.encode(secret) not in masked


def test_a_wrapped_passphrase_is_masked_and_a_hash_that_holds_a_pin_is_not():
    assert mask("It is correct\nhorse.", ["correct horse"]) == "It is [masked]."
    assert mask("123456 in 9f123456ab", ["123456"]) == "[masked] in 9f123456ab"


def test_env_files_are_read_as_people_write_them(tmp_path):
    lines = [
        "\ufeffDB_PASSWORD=first-one # The local one.",
        "export API_KEY = 'second # one'",
        'PRIVATE_KEY="third\r\none"',
        "DATABASE_URL=postgres://me:fourth-one@db/shop",
        "SALT=Zq81xw0Lp3Rt7vZq81xw0",
        "# OLD_TOKEN=commented",
        "AUTH_URL=http://localhost:3000",
        "MODEL=claude-sonnet-4-5-20250929",
        "SECRET_KEY=change-me",
    ]
    (tmp_path / ".env").write_bytes("\r\n".join(lines).encode())
    (tmp_path / ".env.example").write_text("SECRET_KEY=change-me")
    os.mkfifo(tmp_path / ".env.local")
    found = run_secrets.secrets_in(run_secrets.below(tmp_path))
    assert found == {"first-one", "second # one", "third\none", "fourth-one", "Zq81xw0Lp3Rt7vZq81xw0"}
