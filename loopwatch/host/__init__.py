"""What a machine does for a front end: it reads its runs' files and starts their processes."""
