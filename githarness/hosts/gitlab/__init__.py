"""GitLab as a code host, and its CI."""
