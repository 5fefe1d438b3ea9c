"""Running the policy's commands and reading their evidence."""
