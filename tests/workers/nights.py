"""What the tests of workers share: a plan, and an agent that knows its item."""

import psutil

# $ITEM is the agent's item. `tick` ticks it, and `again` tells whether it has been sent back.
AGENT = """
    ITEM=$LOOPWATCH_ITEM; PROMPT=$(cat); printf '%s\\n' "$PROMPT" > "$OUT/prompt.$ITEM"
    echo "$ITEM $PWD" >> "$OUT/tries"
    tick() { sed "s/\\[ \\] $ITEM\\$/[x] $ITEM/" PLAN.md > PLAN.new && mv PLAN.new PLAN.md; }
    again() { case $PROMPT in *"This item has come back"*) true;; *) false;; esac; }
    await() { touch "$OUT/$1.reached"; until [ -e "$OUT/$1" ]; do sleep 0.02; done; }
"""


def plan(project, *items):
    project.write("PLAN.md", "".join(f"- [ ] {item}\n" for item in items))
    project.commit()


def night(project, script, *flags, workers=2, check="test ! -e bad", plan="PLAN.md", expect=2):
    """A night that goes well ends ready for review, which is exit code 2."""
    agent = project.write("worker.sh", AGENT + script + "\n", under=project.outside)
    settings = ("--plan", plan, "--workers", workers, "--check", check)
    return project.loopwatch("run", "--command", f"sh '{agent}'", *settings, *flags, expect=expect)


def begin(project, script, *flags, **more):
    return night(project, script, "--detach", *flags, **more, expect=0).stdout.strip()


def standings(project):
    return {item["id"]: item["status"] for item in project.status()["plan"]}


def laps(project):
    return [(lap["item"], lap["verdict"]) for lap in project.status()["laps"]]


def tries(project):
    """Gives each start of the agent: its item, and the folder that it ran in."""
    return [tuple(line.split(" ", 1)) for line in (project.outside / "tries").read_text().splitlines()]


def processes_of(project):
    found = []
    for process in psutil.process_iter(["cmdline", "status"]):
        is_ours = any(str(project.root) in word for word in process.info["cmdline"] or ())
        if is_ours and process.info["status"] != psutil.STATUS_ZOMBIE:
            found.append(process)
    return found
