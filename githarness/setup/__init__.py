"""Setting a repository up (`init`), and checking that it works (`doctor`)."""
