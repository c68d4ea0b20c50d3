"""One file a runner: how to know it, where it keeps its files, and how it says that it has finished."""
