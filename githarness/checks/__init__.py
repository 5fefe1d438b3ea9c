"""Rules that need no model, one module each."""
