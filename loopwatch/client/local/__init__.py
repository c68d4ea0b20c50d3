"""The client for runs on this machine: it reads their files and starts their processes."""
