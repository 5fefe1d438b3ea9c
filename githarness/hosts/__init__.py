"""Reviewing pull requests, on any code host."""
