"""Reads settings, and proposes them for a project."""
