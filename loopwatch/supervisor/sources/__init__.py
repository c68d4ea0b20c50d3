"""What a source of laps is, and our own. Those of `attach/` and `hook/` are found through `registry.py`."""
