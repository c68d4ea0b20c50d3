"""Measures a work tree."""
