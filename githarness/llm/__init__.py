"""Calling models: `client` holds retries and fallback, and reaches each model through a `backend`."""
