"""Turns measured work into commits, and brings them to a branch or a pull request."""
