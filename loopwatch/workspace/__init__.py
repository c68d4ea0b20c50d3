"""Snapshots, worktrees, and the person's own work."""
