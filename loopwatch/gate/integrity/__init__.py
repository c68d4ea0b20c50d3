"""Asks whether a green result was earned."""
