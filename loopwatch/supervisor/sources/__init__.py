"""The sources of laps: our own agent, a loop that calls `next`, or an attached loop."""
