class UsageError(Exception):
    """Something the user can fix. The message names the cause and the remedy; the exit code is 2."""
