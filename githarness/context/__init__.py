"""Reading code: syntax trees, and what a change needs around it."""
