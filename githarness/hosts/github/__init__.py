"""GitHub as a code host, and the GitHub Action."""
