"""Run a coding agent in a loop, and never take its word."""

__version__ = "0.1.0"
