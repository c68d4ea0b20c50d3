"""Carries out the rules' decisions: laps, waits, notifications."""
