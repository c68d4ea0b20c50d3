"""Settings, events, run state and the rules. No I/O, no clock."""
