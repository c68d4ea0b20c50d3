"""Tests a user's own gate with scripted agents, on a throwaway copy."""
