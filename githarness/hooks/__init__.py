"""What git and pre-commit hand over, and installing the hooks."""
