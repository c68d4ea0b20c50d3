"""Loops that something else runs: `attach`, `hold`, `takeover` and `next`.

`attach_target.py` begins an attach. In the run's supervisor, `attached_laps.py` or `next_laps.py` then
supplies the laps.
"""
