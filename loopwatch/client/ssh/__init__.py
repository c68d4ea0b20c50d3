"""Another machine as a host, reached through the person's own OpenSSH."""
