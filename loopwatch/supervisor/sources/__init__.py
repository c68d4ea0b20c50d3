"""The sources of laps: our own agent, a loop that calls `next`, an attached loop, or a session's hooks."""
