"""Sends alerts without ever holding the loop."""
