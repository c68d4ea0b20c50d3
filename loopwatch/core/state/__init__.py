"""A run's state. Only `core.fold` changes it; everything else reads it."""
