"""Builds a run's state from its journal, one event at a time. `fold.py` is where to start."""
