"""One file an agent: argv, stream, usage, errors."""
