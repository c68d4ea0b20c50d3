"""Loop runners: how to know each, where it keeps its files, and how it says that it has finished."""
