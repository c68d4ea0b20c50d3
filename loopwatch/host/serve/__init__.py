"""`loopwatch serve --stdio`: this machine as a host, for a loopwatch at the other end of ssh."""
