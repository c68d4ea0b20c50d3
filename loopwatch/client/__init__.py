"""All that a front end may do: list, follow, start, send."""
