"""Installing the git hooks, and reading what git and hook managers pass to them."""
