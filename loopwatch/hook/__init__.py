"""`loopwatch hook`: the gate inside a person's own Claude Code session.

`claude_events.py` is what Claude Code sends and reads back, and `turn_gate.py` answers each event. The laps
themselves are recorded by `session_laps.py`.
"""
