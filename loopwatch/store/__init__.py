"""The journal, requests, and a run's folder."""
