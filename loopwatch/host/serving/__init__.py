"""Carries out the calls on this machine. Each module serves the module of the same name in `client.calls`."""
