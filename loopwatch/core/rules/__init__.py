"""Decides what a run does next, and which requests it takes."""
