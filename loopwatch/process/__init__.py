"""Starts commands, confines them, and ends all that they started."""
