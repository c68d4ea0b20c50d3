"""Journal, logs, requests, snapshots."""
