"""The team server: an API, a dashboard and workers around one database. Needs the `server` extra."""
