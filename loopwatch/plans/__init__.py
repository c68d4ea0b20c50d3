"""Reads plans, with one file for each format."""
