"""The front end that sends alerts to a phone through ntfy, and takes its answers."""
