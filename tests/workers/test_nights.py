"""Workers with real processes, worktrees and git."""

import contextlib
import json
import os
import random
import signal
import time

import pytest

from loopwatch.process.locks import is_locked
from tests.support.project import LOOPWATCH, wait_until
from tests.support.terminal import Terminal
from tests.workers.nights import AGENT, begin, laps, night, plan, processes_of, standings, tries

WRITE = 'echo "$ITEM" > "$ITEM.txt"; echo "- did $ITEM" >> STATE.md; tick'
slow = pytest.mark.slow


def subjects_landed(project):
    project.loopwatch("approve", expect=0)
    project.loopwatch("land", "--branch", "night", expect=0)
    return project.git("log", "--reverse", "--format=%s", "main..night").splitlines()


def test_a_rename_and_a_new_caller_of_the_old_name_both_come_in_and_the_tree_is_never_red(project):
    project.write("lib.sh", "total() { echo 3; }\n")
    project.write("uses/first.sh", "total\n")
    plan(project, "rename", "call")
    script = """
        if [ "$ITEM" = rename ]; then
            until [ -e "$OUT/called" ]; do sleep 0.02; done
            for file in lib.sh uses/*; do sed s/total/amount/ "$file" > new && mv new "$file"; done
        else
            echo total > uses/second.sh
        fi
        tick
    """
    check = '. ./lib.sh; for file in uses/*; do . "./$file" || exit; done'
    check += '; [ ! -e uses/second.sh ] || touch "$OUT/called"'
    night(project, script, check=check)

    assert laps(project) == [("call", "verified"), ("rename", "failed"), ("rename", "verified")]
    assert project.read("uses/second.sh") == "amount\n"
    assert "total: not found" in (project.outside / "prompt.rename").read_text()
    assert subjects_landed(project) == ["call", "rename"]
    assert len(project.loopwatch("list", "--json", expect=0).stdout.split('"goal"')) == 2
    assert not list(project.home.glob("worktrees/*"))


@slow
@pytest.mark.parametrize("place", [(), ("--worktree",)])
def test_a_conflict_is_sent_back_with_its_markers_and_ticks_and_notes_never_conflict(project, place):
    project.write("menu.txt", "start\nend\n")
    plan(project, "tea", "cake", "soup")
    script = """
        if [ "$ITEM" = soup ]; then echo soup > soup.txt
        elif again; then cp menu.txt "$OUT/marked"; printf 'start\\ncake\\ntea\\nend\\n' > menu.txt
        else printf 'start\\n%s\\nend\\n' "$ITEM" > menu.txt
        fi
        echo "- did $ITEM" >> STATE.md; tick
    """
    night(project, script, *place, workers=3)

    tree = project.handle().run.tree
    assert sorted(verdict for _, verdict in laps(project)) == ["failed", "verified", "verified", "verified"]
    assert "<<<<<<< already in" in (project.outside / "marked").read_text()
    with open(f"{tree}/STATE.md") as notes:
        assert {"- did tea", "- did cake", "- did soup"} <= set(notes.read().splitlines())
    assert sorted(subjects_landed(project)) == ["cake", "soup", "tea"]
    assert project.git("show", "night:menu.txt") == "start\ncake\ntea\nend\n"
    assert "[ ]" not in project.git("show", "night:PLAN.md")


@slow
@pytest.mark.parametrize(
    ("name", "text", "tick"),
    [
        (
            "prd.json",
            json.dumps({"userStories": [{"id": name, "title": name, "passes": False} for name in "abc"]}),
            "plan = json.load(open(name))\n"
            "for story in plan['userStories']: story['passes'] |= story['id'] == item\n"
            "json.dump(plan, open(name, 'w'), indent=2)",
        ),
        (
            "tasks.yaml",
            "tasks:\n" + "".join(f"  - title: {name}\n    completed: false\n" for name in "abc"),
            "old = f'{item}\\n    completed: '\n"
            "text = open(name).read().replace(old + 'false', old + 'true')\n"
            "open(name, 'w').write(text)",
        ),
        (
            "issues.jsonl",
            "".join(json.dumps({"id": name, "title": name, "status": "open"}) + "\n" for name in "abc"),
            'old = f\'"{item}", "status": \'\n'
            "text = open(name).read().replace(old + '\"open\"', old + '\"closed\"')\n"
            "open(name, 'w').write(text)",
        ),
    ],
    ids=["json", "yaml", "jsonl"],
)
def test_every_format_is_ticked_side_by_side(project, name, text, tick):
    project.write(name, text)
    project.commit()
    head = (
        f"import json, os\nname, item = {name!r}, os.environ['LOOPWATCH_ITEM']\nopen(item, 'w').write(item)\n"
    )
    agent = project.write("tick.py", head + tick, under=project.outside)
    flags = ("--plan", name, "--workers", 3, "--check", "true")
    project.loopwatch("run", "--command", f"python '{agent}'", *flags, expect=2)
    assert sorted(laps(project)) == [(item, "verified") for item in "abc"]


@slow
def test_worktrees_are_used_again_with_the_packages_that_an_earlier_item_installed(project):
    project.write(".gitignore", "node_modules\n")
    project.write("node_modules/old/index.js", "")
    project.write("PLAN.md", "## One\n- [ ] install\n- [ ] other\n## Two\n- [ ] use1\n- [ ] use2\n")
    project.commit()
    script = f"""
        case $ITEM in
            install) echo '{{}}' > package.json; mkdir node_modules/new; touch node_modules/new/index.js;;
            use*) cat node_modules/new/index.js || exit;;
        esac
        {WRITE}
    """
    night(project, script, check="test ! -e package.json || test -e node_modules/new/index.js")

    assert [verdict for _, verdict in laps(project)] == ["verified"] * 4
    assert len({folder for _, folder in tries(project)}) == 2


@slow
def test_a_red_check_can_be_mended_by_installing_a_package(project):
    project.write(".gitignore", "node_modules\n")
    plan(project, "one")
    script = f"! again || mkdir -p node_modules/missing; {WRITE}"
    night(project, script, check="test ! -e one.txt || test -d node_modules/missing")
    assert laps(project) == [("one", "failed"), ("one", "verified")]


@slow
def test_a_hopeless_item_is_parked_and_a_question_holds_only_its_own(project):
    plan(project, "hard", "ask", "easy")
    script = f"""
        case $ITEM:$PROMPT in
            hard:*) echo $$ > bad;;
            ask:*"The person answered"*) test -e half.txt || exit;;
            ask:*) echo half > half.txt; echo '<question>Which colour?</question>'; exit;;
        esac
        {WRITE}
    """
    night(project, script, workers=3, expect=3)
    assert standings(project) == {"hard": "parked", "ask": "parked", "easy": "verified"}
    assert not (project.tree / "bad").exists() and not (project.tree / "half.txt").exists()
    assert "half.txt" in project.loopwatch("diff", "--item", "ask", expect=0).stdout

    project.loopwatch("answer", "Green", expect=0)
    project.loopwatch("wait", expect=3)
    assert standings(project)["ask"] == "verified" and project.read("half.txt") == "half\n"


@slow
def test_logs_message_cut_and_shell_can_name_an_item(project):
    plan(project, "search", "paging", "export")
    script = f"""
        echo "hello from $ITEM"
        again || await "$ITEM"
        {WRITE}
    """
    begin(project, script, workers=3)
    for item in ("search", "paging", "export"):
        project.reached(item)
    assert [worker["item"] for worker in project.status()["workers"]] == ["search", "paging", "export"]
    printed = project.loopwatch("logs", "--item", "pag", expect=0).stdout
    assert "hello from paging" in printed and "search" not in printed
    assert "could be" in project.loopwatch("cut", "--item", "a", expect=64).stderr

    project.loopwatch("message", "--item", "search", "Use the index", expect=0)
    project.release("search")
    project.loopwatch("cut", "--item", "paging", expect=0)
    wait_until(lambda: list(standings(project).values()) == ["verified", "verified", "open"])
    assert "Use the index" in (project.outside / "prompt.search").read_text()
    assert "Use the index" not in (project.outside / "prompt.paging").read_text()

    with Terminal(project, "shell", "--item", "export", "--cut", program=LOOPWATCH, SHELL="/bin/sh") as shell:
        shell.sees("Type exit to leave")
        shell.type("echo mine > by-hand.txt; exit\n")
        assert shell.wait() == 0
    project.loopwatch("wait", expect=2)
    assert "by-hand.txt" in project.loopwatch("diff", "--item", "export", expect=0).stdout


@slow
def test_a_stop_ends_every_worker_and_keeps_what_each_had_done(project):
    plan(project, "one", "two")
    begin(project, 'echo half > "$ITEM.txt"; await "$ITEM"')
    project.reached("one")
    project.reached("two")
    project.loopwatch("stop", expect=0)
    wait_until(lambda: not processes_of(project), what="every process to end")

    assert not (project.tree / "one.txt").exists()
    assert "+half" in project.loopwatch("diff", "--item", "two", expect=0).stdout
    assert "never merged" in project.loopwatch("clean", "--yes").stdout


@slow
@pytest.mark.parametrize("price", ["given", "slow to look up"])
def test_the_cost_ceiling_is_passed_by_at_most_one_request_a_worker(project, price):
    if price == "given":
        project.write("loopwatch.toml", "agent.prices.claude-sonnet-4-5 = { input = 3, output = 15 }")
    else:
        delay = "import sys, time\nif 'loopwatch.agents.price_lookup' in sys.orig_argv: time.sleep(6)"
        project.env["PYTHONPATH"] = str(
            project.write("sitecustomize.py", delay, under=project.outside).parent
        )
    plan(project, "one", "two", "three")
    reply = {"id": "m%d", "model": "claude-sonnet-4-5", "content": [], "usage": {"input_tokens": 30_000}}
    event = json.dumps({"type": "assistant", "message": reply})
    script = f"for n in $(seq 200); do printf '{event}\\n' $n; echo >> \"$OUT/requests\"; sleep 1; done"
    night(project, script, "--agent", "claude", "--cost", 1, workers=3, expect=1)

    spent = project.status()["spent"]["cost"]
    a_request = spent / len((project.outside / "requests").read_text())
    assert a_request == pytest.approx(0.09, abs=0.02)
    assert 1 <= spent <= 1 + 3 * a_request


@slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("LOOPWATCH_TEST_SEEDS", "2"))))
def test_after_kills_at_random_moments_each_item_is_in_once_and_no_process_is_left(project, seed):
    chance, names = random.Random(seed), [f"item{number}" for number in range(6)]
    project.write("list.txt", "")
    plan(project, *names)
    # They all change one line, so conflicts and kills meet.
    script = """
        sleep 0.$(($$ % 4)); echo "$ITEM" > "$ITEM.txt"
        case $ITEM in item[024]) { grep ^item list.txt; echo $ITEM; } | sort -u -o list.txt;; esac
        sleep 0.1; tick
    """
    run = begin(project, script, "--laps", 200, workers=3, check="sleep 0.1; ! grep '^<<<' list.txt")
    folder = project.handle(run).folder
    for _ in range(5):
        time.sleep(chance.uniform(0.1, 1.2))
        status = project.status()
        if status["status"] != "running":
            break
        others = [
            process for process in processes_of(project) if "keeper.py" in " ".join(process.info["cmdline"])
        ]
        for pid in [status["pid"], *(process.pid for process in others if chance.random() < 0.4)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_locked(folder.lock))
        if project.status()["status"] == "interrupted":
            project.loopwatch("resume", expect=0)
    project.loopwatch("wait", expect=2)

    run = project.handle().run
    assert sorted(item for lap in run.laps if not lap.undone for item in lap.credited) == names
    assert [project.read(f"{name}.txt") for name in names] == [f"{name}\n" for name in names]
    assert project.read("list.txt") == "item0\nitem2\nitem4\n"
    assert not run.review.edited, "No merge may be taken for a person's edit."
    wait_until(lambda: not processes_of(project), 10, "every process to end")


def test_workers_need_a_plan_and_a_repository(project):
    flags = ("--command", "true", "--check", "true", "--workers", 2)
    assert "--plan" in project.loopwatch("run", "Go", *flags, expect=64).stderr
    project.write("PLAN.md", "- [ ] one\n")
    assert "git init" in project.loopwatch("run", "--plan", "PLAN.md", *flags, expect=64).stderr


@slow
def test_the_screen_has_a_row_for_each_worker_and_one_key_goes_between_their_output(project):
    plan(project, "search", "paging", "export")
    run = begin(project, f'echo "hello from $ITEM"; await "$ITEM"; {WRITE}')
    with Terminal(project, "attach", run, size=(160, 45)) as screen:
        screen.sees("hello from search")
        screen.sees("2 ● paging")
        screen.type("W")
        screen.sees("hello from paging")
        project.release("search")
        screen.sees("1 ● export")
        screen.sees("the plan is finished at about")
        assert "━" in next(row for row in screen.text().splitlines() if "  1 ━" in row)
        screen.type("x")
        screen.sees("Cut the lap of paging?")
    page = project.loopwatch("report", "--format", "html", expect=0).stdout
    assert "worker 2</text>" in page and "<title>search: in</title>" in page


@slow
def test_what_a_person_edits_while_a_lap_is_measured_outlasts_its_being_sent_back(project):
    project.write("mine.txt", "old\n")
    plan(project, "one")
    check = 'test ! -e bad && exit; touch "$OUT/gate.reached"'
    check += '; until [ -e "$OUT/gate" ]; do sleep 0.02; done; false'
    begin(project, f"if again; then rm bad; else touch bad; fi; {WRITE}", check=check)
    project.reached("gate")
    project.write("mine.txt", "new\n")
    project.release("gate")
    project.loopwatch("wait", expect=2)
    assert (project.read("mine.txt"), laps(project)) == ("new\n", [("one", "failed"), ("one", "verified")])


@slow
def test_a_file_that_git_merges_by_union_never_conflicts(project):
    project.write("docs/.gitattributes", "NEWS merge=union\n")
    project.write("docs/NEWS", "News\n")
    plan(project, "one", "two")
    night(project, 'echo "$ITEM" >> docs/NEWS; tick')
    assert (len(laps(project)), sorted(project.read("docs/NEWS").split())) == (2, ["News", "one", "two"])


@slow
def test_comments_get_a_lap_in_the_runs_own_tree_and_setup_runs_once_a_worktree(project):
    plan(project, "one", "two", "three")
    script = f'if [ -z "$ITEM" ]; then echo mended > one.txt; else {WRITE}; fi'
    night(project, script, "--setup", 'echo "$LOOPWATCH_SLOT" >> "$OUT/setups"')
    assert len(set((project.outside / "setups").read_text().splitlines())) == 3
    assert len((project.outside / "setups").read_text().splitlines()) == 3

    project.loopwatch("send-back", "-m", "Mend one.txt", expect=0)
    project.loopwatch("wait", expect=2)
    assert project.read("one.txt") == "mended\n" and tries(project)[-1] == ("", str(project.tree))


@slow
def test_in_a_sub_folder_what_changed_around_it_is_kept_as_a_patch(project):
    project.write("top.txt", "old\n")
    project.write("app/PLAN.md", "- [ ] one\n- [ ] two\n")
    project.commit()
    top, project.tree = project.tree, project.tree / "app"
    night(project, f'[ "$ITEM" = two ] || echo new > ../top.txt; {WRITE}')

    assert standings(project) == {"one": "verified", "two": "verified"}
    assert (top / "top.txt").read_text() == "old\n"
    [patch] = project.home.glob("runs/*/laps/w*/outside.patch")
    assert "+new" in patch.read_text() and str(patch) in project.loopwatch("report", expect=0).stdout


@slow
def test_a_drafted_plan_is_shared_out_and_the_reviewer_reads_each_item_once(project):
    project.commit()
    script = f"""
        if [ -n "$ITEM" ]; then {WRITE}
        elif grep -qs one PLAN.md; then echo mended > one.txt
        else printf -- '- [ ] one\\n- [ ] two\\n- [ ] three\\n' > PLAN.md
        fi
    """
    review = """
        echo "$LOOPWATCH_ITEM" >> "$OUT/reviewed"
        if [ "$LOOPWATCH_ITEM" = one ]; then echo '<finding file="one.txt" line="1">Wrong.</finding>'
        else echo '<no-findings/>'
        fi
    """
    night(project, script, "--draft", "--yes", "--reviewer", project.agent(review, "reviewer"), "--", "Count")

    assert set(standings(project).values()) == {"verified"} and project.read("one.txt") == "mended\n"
    assert sorted((project.outside / "reviewed").read_text().split()) == ["one", "three", "two"]


@slow
def test_a_reload_gives_workers_to_a_run_that_had_one(project):
    agent = project.write("worker.sh", f'{AGENT}await "$ITEM"; {WRITE}', under=project.outside)
    settings = f'plan = "PLAN.md"\nagent.command = "sh {agent}"\ngate.checks = ["true"]\n'
    project.write(".gitignore", "loopwatch.toml")
    project.write("loopwatch.toml", settings)
    plan(project, "one", "two", "three")
    project.loopwatch("run", "--detach", expect=0)
    project.reached("one")
    project.loopwatch("pause", expect=0)
    project.release("one")
    project.wait_for("paused")
    project.write("loopwatch.toml", f"workers = 2\n{settings}")
    project.loopwatch("reload", expect=0)
    project.loopwatch("resume", expect=0)
    project.reached("two")
    project.reached("three")
