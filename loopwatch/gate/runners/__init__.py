"""Test runners: how each is detected and heard, and which files belong to it."""
