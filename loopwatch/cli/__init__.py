"""Commands, and their plain and JSON output."""
