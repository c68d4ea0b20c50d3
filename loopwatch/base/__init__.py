"""Errors, units and text, which every other package uses."""
