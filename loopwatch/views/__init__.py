"""What people read, as plain values that any front end can draw."""
