"""Reads source and tests, without running them."""
