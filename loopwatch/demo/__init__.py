"""Scripted agents and their projects."""
