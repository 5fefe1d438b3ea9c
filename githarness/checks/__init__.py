"""The built-in checks, which need no model. Each rule has a module or a folder of its own name."""
