"""The state machine of a run. Nothing here reads a file, a process or the clock.

How it turns
------------

A run is a journal of events. Three plain functions do all the deciding:

    fold.apply(run, event)                        what an event changes
    steps.next_step(run, now)                     what to do next
    permissions.refuse_request(run, request, now) whether a person may do this now

The supervisor asks for a step, carries it out, appends what happened to the journal, and asks again:

    journal ──fold──▶ Run ──rules──▶ step ──supervisor──▶ event ──▶ journal

A person's request is an event too: `RequestGranted` or `RequestRefused`. Since the state is only ever
a fold of the journal, the live view, a replay and recovery after a kill are the same code. For the same
reason a new rule records its decision in an event, and never makes it in the fold: an old journal has to
read as it always did.

`model` has all that is stored, `state` has `Run`, `rules` reads it, and `fold` changes it. Each imports only
those before it. `prompt` and `explain` write the sentences that the agent reads and the journal keeps.

The run's status
----------------

`fold/transitions` draws the statuses, and has a row for each way from one to another. `model/request_traits`
says what kind of request each command is.

A supervisor is alive while a run is running, blocked or paused. Otherwise it exits, and the next request
starts another.

A lap's phase
-------------

Before the first lap, the gate measures the baseline. Then each lap goes through these phases:

    LapStarted ──▶ running ──LapEnded──▶ measuring ──LapGated──▶ gated

`LapGated` carries the verdict, which rests on what was measured and never on what the agent claimed.
A recheck is a lap with no agent, so it begins at measuring. After a gated lap, the first of these that
applies comes next, so success on the last lap of a budget is success:

1. If the goal is in sight, the stop is tried (`StopTried`). With a witness that the agent did not
   write, and no doubt open, the run is done. If it is clean but has no witness, it waits for a review.
2. A violation that the agent was told of, and left, parks its plan item or halts the run.
3. Failed work is rolled back, if the settings say so, and an item that keeps failing is parked.
4. The run halts if its agent is broken, its budget is spent, or it is stuck.
5. A pause begins, or a wait for a blocked agent.
6. The next lap starts.

Other sources of laps
---------------------

Where another program starts the agent, `rules/external` stands in front of these rules, and
`model/sources` says what loopwatch can do with each kind. A loop that asks before each lap differs only in
who starts the agent. An attached loop asks nobody: its laps are recorded even while the run waits, an
escalation lapses if a later lap mends its cause, and laps from before the attach are never gated.
"""
