"""The team service: webhooks, a job queue and workers around the same engine. Needs the `server` extra."""
