"""Pull requests, through PyGithub."""
