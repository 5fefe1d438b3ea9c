"""Workers, which carry out runs. `serve` is one itself unless it has Redis."""
