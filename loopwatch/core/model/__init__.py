"""Every value that is stored in a journal."""
