"""Code review at git commit, at git push and on pull requests, under one policy."""

__version__ = "0.2.0.dev0"
