"""A tree laid out on disk."""
