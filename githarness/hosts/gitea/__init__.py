"""Gitea, or its fork Forgejo, as a code host, and their Actions."""
